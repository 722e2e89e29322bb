/* The limits that both ends of a connection rely on, each with its reason. */
#pragma once

#include <stddef.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define HUGE_PAGE_BYTES (2 * MIB)

#define PROTOCOL_VERSION 1

/* Bounds what one peer can make another buffer. Larger arrays go by descriptor or in chunks. */
#define LIMIT_MESSAGE_BYTES (64 * MIB)

/* A decoded value takes 24 bytes. This admits a full message of float64 lists. */
#define LIMIT_MESSAGE_VALUES (8 * MIB)

/* Below the depth at which msgpack-c gives up and blames memory. */
#define LIMIT_MESSAGE_DEPTH 24

/* Descriptors that may go with one message, and that may wait for their messages. */
#define LIMIT_MESSAGE_FDS 16
#define LIMIT_QUEUED_FDS 64

/* Up to here, copying an array through the socket is cheaper than mapping it. */
#define LIMIT_SMALL_ARRAY_BYTES (64 * KIB)

/* Keeps sums and differences of byte offsets far from overflowing 64 bits. */
#define LIMIT_ARRAY_BYTES ((long long)1 << 48)

/* Arrays in one procedure. An operand's number fits a byte. */
#define LIMIT_PROCEDURE_OPERANDS 256

/* What a director and an engine tell each other, a program's text or a build log included. */
#define LIMIT_BRIEF_BYTES (8 * MIB)
#define LIMIT_ANSWER_BYTES (64 * KIB)

#define LIMIT_RANK 8         /* dimensions of an array */
#define LIMIT_OPERANDS 4     /* arrays in one operation */
#define LIMIT_AXES 4         /* dimensions of an operation's iteration space */
#define LIMIT_DEVICES 64     /* a set of devices is one 64-bit word */
#define LIMIT_NAME_BYTES 255 /* names, keys and labels */
#define LIMIT_ERROR_BYTES 512
