/* Numbers as tables spell them: with a decimal point or comma, and with thousands in groups. */
#pragma once

#include "client/formats/csv_line.h"
#include "client/formats/decimal.h"

/* The decimal mark. The other of the two may stand between thousands. */
enum notation { NOTATION_POINT, NOTATION_COMMA, NOTATION_COUNT };

struct cell_number {
    bool is_complex;
    struct decimal real;
    struct decimal imaginary; /* if it is complex */
};

bool number_read(const struct field *field, enum notation notation, struct cell_number *number);

/* Whether it is a number in either notation. */
bool number_fits(const struct field *field);

/* Whether a cell that is no number was likely meant as one: "12%", "$5", "n/a". */
bool number_is_damaged(const struct field *field);

/* Why such a cell is no number, as the end of a sentence; or "". */
const char *number_advice(const struct field *field);
