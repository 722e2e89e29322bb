/*
 * What a sparse program's `input` and `output` lines say, read without the compiler. It only helps
 * to load files and to check -o early: the daemon judges the program.
 */
#pragma once

#include <msgpack.h>
#include <stdbool.h>

struct declaration {
    msgpack_object_str name, type;
};

/* Finds the next line that starts with `keyword`, and takes it off the text. */
bool declared_next(msgpack_object_str *text, const char *keyword, struct declaration *declaration);
