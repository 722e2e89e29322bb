/*
 * float64 GEMM by exact products of integers: the second scheme of Ozaki, Uchino and Imamura. b
 * comes transposed. residues.h is the host's side. Follows sliver.cl.
 *
 * Each row is scaled by a power of two, to a norm near 2^62, and rounded to integers. gemm_int8.cl
 * multiplies their residues for each of MODULI moduli, and the Chinese remainder theorem rebuilds
 * the sums.
 *
 * Rounding is by the row, so it could wipe out small elements that matter. Only *even* rows are
 * taken. With m and d for the mean and the deviation of a row's scaled magnitudes, they have
 * m >= 2^53 and d^2 <= 7/8 m^2. For two such rows, by Cauchy and Schwarz,
 *
 *     sum |a| |b|  >=  k (ma mb - da db)  >=  k ma mb / 8,
 *     |error|      <=  k (ma + mb) / 2    <=  2^-50 sum |a| |b|,
 *
 * which is what rounding each input to 51 bits may cost. A sliver with any other row is marked, and
 * its blocks of c are left to panels.cl.
 *
 * Build options: MODULI, LIMBS, STRETCH, WIDE_SLIVER and STEP_BYTES.
 */
#define LEAST_MEAN 0x1p53
#define MOST_MEAN_SQUARE 1.87 /* over the squared mean: 1 + 7/8, less a margin */

/* Between this and its reciprocal, a sum of squares has lost nothing to overflow or underflow. */
#define MOST_SQUARES 0x1p900

/* Two norms of 2^62 over this have a product of 0.44 times that of the moduli, so signs are safe.
 */
#define NORM_GAIN 0.94

/* A number too wide for a double, in parts of 32 bits from the lowest on. */
typedef double limbs[LIMBS];

struct modulus {
    uint value;
    uint byte_weights[2]; /* 256^i for each byte of a long */
    uint bias;            /* takes 2^63 away again */
    float inverse;        /* 2^127 / value, rounded up */
    uint reciprocal;      /* 2^39 / value, likewise */
    limbs unit;           /* is 1 for this modulus, and 0 for the others */
};

struct basis {
    struct modulus moduli[MODULI];
    limbs product;
};

/* Where an operand's parts lie in the scratch memory, in bytes. */
struct estate {
    ulong marks, scales, totals, planes;
    uint rows, depth; /* padded to whole slivers, and to whole steps */
    uint height;      /* the rows that lie together in a plane */
};

/*
 * A plane has one modulus's residues. It is a row of strips of `height` rows, each of which is cut
 * along k into columns of 16 bytes.
 */
INLINE global char *plane_at(global char *scratch, struct estate estate, uint modulus, uint row,
                             uint k)
{
    ulong strip = (ulong)modulus * estate.rows + row / estate.height * estate.height;

    return scratch + estate.planes + strip * estate.depth + k * estate.height +
           row % estate.height * 16;
}

INLINE bool is_marked(global const char *scratch, struct estate estate, uint row)
{
    return scratch[estate.marks + row / SLIVER];
}

/* Which sliver and which stretch of k are a work-group's. Neighbours read neighbouring memory. */
INLINE uint2 own_place(struct matrix matrix, struct estate estate, uint stretch)
{
    uint group = get_group_id(0), slivers = estate.rows / SLIVER;
    uint stretches = (estate.depth + stretch - 1) / stretch;

    if (abs(matrix.column_stride) < abs(matrix.row_stride))
        return (uint2)(group / stretches * SLIVER, group % stretches * stretch);
    return (uint2)(group % slivers * SLIVER, group / slivers * stretch);
}

#define OWN_ROW ((uint)get_local_id(0) % SLIVER)
#define OWN_K ((uint)get_local_id(0) / SLIVER * 16)

/* For the whole work-group: a work-item's 16 values of a piece. */
INLINE void values_read(double values[16], local piece_row *piece, global const double *memory,
                        struct matrix matrix, uint row, uint k)
{
    bool is_within = row < matrix.rows && k < matrix.columns;

    if (is_within)
        piece_read(piece, memory, matrix, row, k, false);
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
    for (int i = 0; i < 16; i++)
        values[i] = is_within ? piece[OWN_ROW][OWN_K + i] : 0;
}

/* Totals the magnitudes and the squares of each row, in two halves for each stretch. */
CREW_KERNEL void survey(global const double *memory, struct matrix matrix, global char *scratch,
                        struct estate estate)
{
    local piece_row piece[SLIVER];
    uint2 place = own_place(matrix, estate, STRETCH);
    ulong line = place.y / STRETCH * 2 + OWN_K / 16;
    double2 total = 0;

#pragma unroll 1
    for (uint k = place.y; k < place.y + STRETCH; k += PIECE_DEPTH) {
        double values[16];

        values_read(values, piece, memory, matrix, place.x, k);
#pragma unroll
        for (int i = 0; i < 16; i++)
            total += (double2)(fabs(values[i]), values[i] * values[i]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    ((global double2 *)(scratch + estate.totals))[line * estate.rows + place.x + OWN_ROW] = total;
}

/* Chooses the scales of a sliver's rows, and marks it unless they are all even or zero. */
CREW_KERNEL void judge(global const double *memory, struct matrix matrix, global char *scratch,
                       struct estate estate)
{
    local uint is_uneven;
    uint row = get_group_id(0) * SLIVER + OWN_ROW;
    global const double2 *totals = (global const double2 *)(scratch + estate.totals) + row;
    double2 total = 0;

    is_uneven = false;
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 8
    for (ulong line = 0; line < (estate.depth + STRETCH - 1) / STRETCH * 2; line++)
        total += totals[line * estate.rows];

    double k = matrix.columns, magnitudes = total.x, squares = total.y;
    bool is_moderate = squares > 1 / MOST_SQUARES && squares < MOST_SQUARES;
    double scale = is_moderate ? ldexp(1.0, 61 - ilogb(NORM_GAIN * sqrt(squares))) : 1;
    bool is_even = is_moderate && magnitudes * scale >= k * LEAST_MEAN &&
                   k * squares <= MOST_MEAN_SQUARE * magnitudes * magnitudes;

    ((global double *)(scratch + estate.scales))[row] = scale;
    if (!is_even && magnitudes != 0)
        is_uneven = true;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0) {
        scratch[estate.marks + row / SLIVER] = is_uneven;
        fallbacks_report(scratch, is_uneven ? FELL_TO_FP64 : 0);
    }
}

/* The products of four pairs of bytes, added to `sum`. */
INLINE uint bytes_dot(uint a, uint b, uint sum)
{
    __asm__("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}

/* The low bytes of four words. */
INLINE uint bytes_join(const uint words[4])
{
    uint joined;

    __asm__("{ .reg .b32 low, high; prmt.b32 low, %1, %2, 0x40; prmt.b32 high, %3, %4, 0x40;"
            "  prmt.b32 %0, low, high, 0x5410; }"
            : "=r"(joined)
            : "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]));
    return joined;
}

/*
 * In its low byte, the residue of a long that has had 2^63 added. The integer units are the
 * busiest, so the quotient is found as a float: the sum, read as a subnormal, leaves it in the low
 * bits of 2.
 */
INLINE uint residue_of(uint2 number, struct modulus modulus)
{
    uint sum = bytes_dot(number.y, modulus.byte_weights[1],
                         bytes_dot(number.x, modulus.byte_weights[0], modulus.bias));
    float quotient;

    __asm__("fma.rm.f32 %0, %1, %2, 2.0;"
            : "=f"(quotient)
            : "f"(as_float(sum)), "f"(modulus.inverse));
    __asm__("mad.lo.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(as_uint(quotient)), "r"(-modulus.value));
    return sum;
}

/* For b too. */
CREW_KERNEL void pack_a(global const double *memory, struct matrix matrix, global char *scratch,
                        struct estate estate, struct basis basis)
{
    local piece_row piece[SLIVER];
    uint2 place = own_place(matrix, estate, PIECE_DEPTH), numbers[16];
    uint row = place.x + OWN_ROW;
    double scale = ((global const double *)(scratch + estate.scales))[row], values[16];
    global char *target = plane_at(scratch, estate, 0, row, place.y + OWN_K);

    if (is_marked(scratch, estate, place.x))
        return;
    values_read(values, piece, memory, matrix, place.x, place.y);
#pragma unroll
    for (int i = 0; i < 16; i++)
        numbers[i] = as_uint2(convert_long_rte(values[i] * scale) ^ LONG_MIN);
#pragma unroll
    for (int m = 0; m < MODULI; m++, target += (ulong)estate.rows * estate.depth) {
        uint residues[16];

#pragma unroll
        for (int i = 0; i < 16; i++)
            residues[i] = residue_of(numbers[i], basis.moduli[m]);
        *(global uint4 *)target = (uint4)(bytes_join(residues), bytes_join(residues + 4),
                                          bytes_join(residues + 8), bytes_join(residues + 12));
    }
}

/*
 * The residues of the sums stay in the tensor cores' order: for each modulus and each block, a line
 * for each strip, with the STRIP_MAX bytes of every work-item.
 */
#define SUM_COLUMNS (WIDE_SLIVER / 4)
#define ROW_STRIPS (SUM_COLUMNS / STRIP_MAX)
#define BLOCK_STRIPS (2 * ROW_STRIPS)
#define WIDE_BAND 16

/* The integer between plus and minus half of the product, to which the sum of units is congruent.
 */
INLINE double sum_reduce(const limbs sum, const limbs product)
{
    double times = rint(sum[LIMBS - 1] * (1 / product[LIMBS - 1]));
    long parts[LIMBS], carry = 0;

#pragma unroll
    for (int i = 0; i < LIMBS; i++) {
        parts[i] = (long)fma(-times, product[i], sum[i]) + carry;
        carry = parts[i] >> 32;
    }

    long low = upsample((int)parts[1], (uint)parts[0]);
    long high = upsample((int)parts[3], (uint)parts[2]) + (low < 0);
    return fma((double)high, 0x1p64, (double)low);
}

/* Of a power of two. */
INLINE double power_reciprocal(double power)
{
    return as_double(2 * as_ulong(1.0) - as_ulong(power));
}

/* c = alpha * sums + beta * c, for one strip of a block. */
CREW_KERNEL void rebuild(struct matrix c, global char *scratch, struct estate a, struct estate b,
                         ulong sums_byte, struct basis basis, global double *c_memory, double alpha,
                         double beta)
{
    uint group = get_group_id(0), strip = group % BLOCK_STRIPS, item = get_local_id(0);
    struct corner corner = block_corner(c, SLIVER, WIDE_SLIVER, WIDE_BAND, group / BLOCK_STRIPS);
    uint row = corner.row + item / WARP * 16 + strip / ROW_STRIPS * 8 + LANE / 4;
    uint column = corner.column + strip % ROW_STRIPS * 4 * STRIP_MAX + LANE % 4 * 2;
    global const uint2 *first = (global const uint2 *)(scratch + sums_byte) + get_global_id(0);
    global const double *b_scales = (global const double *)(scratch + b.scales) + column;
    double a_scale = ((global const double *)(scratch + a.scales))[row], sums[STRIP_MAX];
    limbs units[STRIP_MAX] = {{0}};

    if (is_marked(scratch, a, row) || is_marked(scratch, b, column))
        return;
#pragma unroll
    for (int m = 0; m < MODULI; m++) {
        uint2 residues = first[m * get_global_size(0)];

#pragma unroll
        for (int i = 0; i < STRIP_MAX; i++) {
            uint residue = (i < 4 ? residues.x : residues.y) >> i % 4 * 8 & 255;
            double factor =
                as_double(as_ulong(0x1p52) | residue) - 0x1p52; /* quicker than a cast */

#pragma unroll
            for (int j = 0; j < LIMBS; j++)
                units[i][j] = fma(factor, basis.moduli[m].unit[j], units[i][j]);
        }
    }
#pragma unroll
    for (int i = 0; i < STRIP_MAX; i++)
        sums[i] = sum_reduce(units[i], basis.product) * power_reciprocal(a_scale) *
                  power_reciprocal(b_scales[i / 2 * 8 + i % 2]);
    pairs_update(c_memory, c, row, column, sums, 0, alpha, beta);
}
