/* hcd doctor: what it finds, as a line at once or as JSON at the end. */
#pragma once

#include "client/cli/client.h"

enum health {
    HEALTH_OK,
    HEALTH_WARNING, /* jobs run, but perhaps not everywhere that they could */
    HEALTH_PROBLEM,
};

struct doctor {
    struct client *client;
    struct buffer json;
    uint32_t findings, problems;
};

/* A sentence by value. */
struct sentence {
    char text[2 * LIMIT_ERROR_BYTES];
};

struct sentence sentence(const char *format, ...) PRINTF_LIKE(1);

/* `fix` is NULL if none is needed. */
void doctor_note(struct doctor *doctor, enum health health, const char *subject,
                 const char *finding, const char *fix);

/* Tells whose a file is, and what to do about being kept out of it. */
void doctor_note_access(struct doctor *doctor, enum health health, const char *subject,
                        const char *path, const char *if_private);

/* The OpenCL drivers, as a daemon that was started from here would see them. */
void doctor_check_drivers(struct doctor *doctor);
