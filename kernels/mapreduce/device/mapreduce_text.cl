/* For programs: splitting text and reading numbers. */

HCD_INLINE hcd_bytes hcd_slice(hcd_bytes text, uint begin, uint end)
{
    end = min(end, text.size);
    begin = min(begin, end);
    return (hcd_bytes){text.data + begin, end - begin};
}

HCD_INLINE hcd_bytes hcd_trim(hcd_bytes text)
{
    while (text.size > 0 && hcd_is_space(text.data[text.size - 1]))
        text.size--;
    return hcd_slice(text, hcd_seek_word(text.data, 0, text.size), text.size);
}

HCD_INLINE uchar hcd_to_lower(uchar byte)
{
    return (uint)byte - 'A' < 26 ? byte + ('a' - 'A') : byte;
}

HCD_INLINE bool hcd_starts_with(hcd_bytes text, constant char *start)
{
    for (uint i = 0; start[i]; i++)
        if (i == text.size || text.data[i] != (uchar)start[i])
            return false;
    return true;
}

HCD_INLINE uint hcd_literal_size(constant char *literal)
{
    uint size = 0;

    while (literal[size])
        size++;
    return size;
}

HCD_INLINE bool hcd_is(hcd_bytes text, constant char *literal)
{
    return text.size == hcd_literal_size(literal) && hcd_starts_with(text, literal);
}

HCD_INLINE int hcd_find_byte(hcd_bytes text, uchar byte)
{
    uint at = hcd_seek_byte(text.data, 0, text.size, byte);

    return at < text.size ? (int)at : -1;
}

HCD_INLINE int hcd_find(hcd_bytes text, hcd_bytes part)
{
    if (part.size == 0 || part.size > text.size)
        return part.size == 0 ? 0 : -1;

    uint end = text.size - part.size + 1;
    for (uint at = 0; (at = hcd_seek_byte(text.data, at, end, part.data[0])) < end; at++)
        if (hcd_equal((hcd_bytes){text.data + at, part.size}, part))
            return at;
    return -1;
}

HCD_INLINE bool hcd_next_word(hcd_bytes *rest, hcd_bytes *word)
{
    return hcd_take_word(rest, rest->size, word);
}

/* Leaves what follows the separator at `at`. If none, `rest` is spent, unlike an empty field. */
HCD_INLINE void hcd_pass_separator(hcd_bytes *rest, uint at)
{
    *rest = at < rest->size ? hcd_slice(*rest, at + 1, rest->size) : (hcd_bytes){0, 0};
}

HCD_INLINE bool hcd_next_field(hcd_bytes *rest, uchar separator, hcd_bytes *field)
{
    *field = (hcd_bytes){rest->data, hcd_seek_byte(rest->data, 0, rest->size, separator)};
    hcd_pass_separator(rest, field->size);
    return field->data != 0;
}

HCD_INLINE bool hcd_next_quoted(hcd_bytes *rest, uchar separator, hcd_bytes *field)
{
    if (rest->size == 0 || rest->data[0] != '"')
        return hcd_next_field(rest, separator, field);

    uint end = hcd_seek_byte(rest->data, 1, rest->size, '"');
    while (end + 1 < rest->size && rest->data[end + 1] == '"')
        end = hcd_seek_byte(rest->data, end + 2, rest->size, '"');
    *field = hcd_slice(*rest, 1, end);
    hcd_pass_separator(rest, hcd_seek_byte(rest->data, end, rest->size, separator));
    return true;
}

HCD_INLINE hcd_bytes hcd_word(hcd_bytes text, uint index)
{
    hcd_bytes word;

    while (hcd_next_word(&text, &word) && index > 0)
        index--;
    return word;
}

HCD_INLINE hcd_bytes hcd_field(hcd_bytes text, uchar separator, uint index)
{
    hcd_bytes field;

    while (hcd_next_field(&text, separator, &field) && index > 0)
        index--;
    return field;
}

/* Numbers */

/* Takes a sign off the text, and says whether it was a minus. */
HCD_INLINE bool hcd_take_sign(hcd_bytes *text)
{
    bool is_negative = hcd_starts_with(*text, "-");

    *text = hcd_slice(*text, is_negative || hcd_starts_with(*text, "+"), text->size);
    return is_negative;
}

HCD_INLINE bool hcd_parse_digits(hcd_bytes text, ulong most, ulong *number)
{
    ulong sum = 0;

    for (uint i = 0; i < text.size; i++) {
        uint digit = (uint)text.data[i] - '0';

        if (digit > 9 || sum > most / 10 || digit > most - sum * 10)
            return false;
        sum = sum * 10 + digit;
    }
    if (text.size > 0)
        *number = sum;
    return text.size > 0;
}

HCD_INLINE bool hcd_parse_ulong(hcd_bytes text, ulong *number)
{
    text = hcd_trim(text);
    return !hcd_take_sign(&text) && hcd_parse_digits(text, ULONG_MAX, number);
}

HCD_INLINE bool hcd_parse_long(hcd_bytes text, long *number)
{
    hcd_bytes digits = hcd_trim(text);
    bool is_negative = hcd_take_sign(&digits);
    ulong magnitude;

    if (!hcd_parse_digits(digits, (ulong)LONG_MAX + is_negative, &magnitude))
        return false;
    *number = is_negative ? -magnitude : magnitude;
    return true;
}

/* The first 18 digits that count, times a power of ten. */
struct hcd_decimal_form {
    long digits;
    int exponent;
    bool is_negative;
};

HCD_INLINE bool hcd_parse_decimal_form(hcd_bytes text, struct hcd_decimal_form *form)
{
    bool has_point = false, has_digit = false;
    long digits = 0, exponent = 0;
    ulong written = 0;
    uint at = 0;

    text = hcd_trim(text);
    form->is_negative = hcd_take_sign(&text);
    for (; at < text.size && hcd_to_lower(text.data[at]) != 'e'; at++) {
        uint digit = (uint)text.data[at] - '0';
        bool counts = digits < 100000000000000000L;

        if (text.data[at] == '.' && !has_point) {
            has_point = true;
            continue;
        }
        if (digit > 9)
            return false;
        has_digit = true;
        digits = counts ? digits * 10 + digit : digits;
        exponent += !counts - has_point;
    }
    if (at < text.size) {
        hcd_bytes power = hcd_slice(text, at + 1, text.size);
        bool is_negative = hcd_take_sign(&power);

        if (!hcd_parse_digits(power, INT_MAX, &written))
            return false;
        exponent += is_negative ? -(long)written : (long)written;
    }
    form->digits = digits;
    form->exponent = clamp(exponent, -380L, 380L); /* beyond which all is 0 or infinite */
    return has_digit;
}

#ifdef cl_khr_fp64

/* Of numbers that are each the sum of a double and a much smaller one. */
HCD_INLINE double2 hcd_long_product(double2 a, double2 b)
{
    double high = a.x * b.x;

    return (double2)(high, fma(a.x, b.y, fma(a.y, b.x, fma(a.x, b.x, -high))));
}

HCD_INLINE bool hcd_parse_double(hcd_bytes text, double *number)
{
    struct hcd_decimal_form form;

    if (!hcd_parse_decimal_form(text, &form))
        return false;

    double2 digits =
        (double2)((double)form.digits, (double)(form.digits - (long)(double)form.digits));
    double2 fives = (double2)(1, 0), square = (double2)(5, 0);
    for (uint rest = abs(form.exponent); rest > 0; rest /= 2) {
        fives = rest % 2 ? hcd_long_product(fives, square) : fives;
        square = hcd_long_product(square, square);
    }

    double2 scaled = hcd_long_product(digits, fives);
    if (form.exponent < 0) {
        scaled.x = digits.x / fives.x;
        scaled.y = fma(-scaled.x, fives.y, fma(-scaled.x, fives.x, digits.x) + digits.y) / fives.x;
    }

    double twos = as_double((ulong)(1023 + form.exponent) << 52);
    double magnitude = (scaled.x + scaled.y) * twos;
    *number = form.is_negative ? -magnitude : magnitude;
    return true;
}

HCD_INLINE bool hcd_parse_float(hcd_bytes text, float *number)
{
    double wide;

    if (!hcd_parse_double(text, &wide))
        return false;
    *number = wide;
    return true;
}

#else

HCD_INLINE bool hcd_parse_float(hcd_bytes text, float *number)
{
    struct hcd_decimal_form form;

    if (!hcd_parse_decimal_form(text, &form))
        return false;

    int first = form.exponent / 2;
    float magnitude = form.digits * pown(10.0f, first) * pown(10.0f, form.exponent - first);
    magnitude = form.digits == 0 ? 0 : magnitude;
    *number = form.is_negative ? -magnitude : magnitude;
    return true;
}

#endif
