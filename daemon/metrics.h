/* The daemon's state in Prometheus's text format. */
#pragma once

struct server;
struct user;

/*
 * It has series for the users that `viewer` oversees, and for none if that is NULL. The text is the
 * caller's to free; NULL if memory is short.
 */
char *metrics_text(struct server *server, const struct user *viewer);
