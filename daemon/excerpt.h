/* What is passed on of a failure's log, which a compiler or a user's own code may have written. */
#pragma once

/*
 * A bounded copy that is valid UTF-8 and has no control characters but newlines, for the caller to
 * free. NULL if the log is NULL or empty, or if there is no memory.
 */
char *excerpt_log(const char *log);
