/*
 * Forms: which elements of a matrix are stored, where, and what stands for the others.
 *
 * A form and an operand's view together make a matrix. Whatever its storage, and wherever it was
 * cut from a larger one, form_layout finds its elements by one formula.
 */
#pragma once

#include "proto/view.h"

/* What an element that is not referenced stands for. All but a general matrix are square. */
enum structure {
    STRUCTURE_GENERAL,    /* zero */
    STRUCTURE_SYMMETRIC,  /* its mirror image */
    STRUCTURE_HERMITIAN,  /* that conjugated; the diagonal is real. Only for complex types. */
    STRUCTURE_TRIANGULAR, /* zero */
};

enum storage { STORAGE_FULL, STORAGE_BAND, STORAGE_PACKED };

struct form {
    enum structure structure;
    enum storage storage;
    int64_t rows, columns;

    /*
     * Element (i, j) is referenced if -below <= j - i <= above. They never exceed rows - 1 and
     * columns - 1, and one may be negative in a general block that was cut from a band.
     */
    int64_t below, above;
    bool is_upper; /* unless general: below is 0, rather than above */
    bool is_unit;  /* triangular: the diagonal is not referenced, and stands for ones */

    /* The rest is for the functions below. */
    bool is_transposed; /* the columns of a band or packed array are this matrix's rows */
    int growth;         /* packed: each column starts this much further on than the one before */
    int64_t anchor;     /* band: the array's row of (0, 0). Packed: from there to the next column */
};

/*
 * A referenced element (i, j) lies at this element of the operand's memory:
 *
 *     offset + i * row_stride + j * column_stride
 *            + i * (i - 1) / 2 * row_bend + j * (j - 1) / 2 * column_bend
 *
 * Only a packed matrix has a bend, and only one. The offset alone may lie outside the memory.
 */
struct layout {
    int64_t offset;
    int64_t row_stride, column_stride;
    int64_t row_bend, column_bend;
};

struct layout form_layout(const struct form *form, const struct view *view);

static inline int64_t layout_at(const struct layout *layout, int64_t i, int64_t j)
{
    return layout->offset + i * layout->row_stride + j * layout->column_stride +
           i * (i - 1) / 2 * layout->row_bend + j * (j - 1) / 2 * layout->column_bend;
}

static inline bool form_references(const struct form *form, int64_t i, int64_t j)
{
    return j - i >= -form->below && j - i <= form->above && !(form->is_unit && i == j);
}

/* A general matrix in full storage. */
struct form form_general(int64_t rows, int64_t columns);

/* How many elements are referenced, a unit diagonal included. */
double form_count(const struct form *form);

void form_transpose(struct form *form, struct view *view);

/* A view as large as any that form_narrow gives for a block of that size of a general matrix. */
struct view form_largest_view(const struct form *form, const struct view *view, int64_t rows,
                              int64_t columns);

/* Indices from `start` on. */
struct range {
    int64_t start, count;
};

/*
 * Narrows a matrix, and its view to what that needs. A square on the diagonal keeps the structure.
 * Any other block of a structured matrix must lie within its stored triangle, and is general.
 */
void form_narrow(struct form *form, struct view *view, struct range rows, struct range columns);
