/* What this system offers for confining a sandbox. Both the daemon and the worker ask. */
#pragma once

#include "proto/error.h"

/* Earlier versions cannot let a driver rename files within its cache. */
#define LEAST_LANDLOCK_VERSION 2

/* 0 without Landlock. */
int support_landlock_version(void);
bool support_has_seccomp(void);

/* Whether there is enough of both. If not, says what is missing. */
bool support_check(struct error *error);
