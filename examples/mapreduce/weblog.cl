/*
 * The bytes sent for each URL of a web server's log, in the common or the combined format.
 *
 *     hc-submit mapreduce weblog.cl access.log -o bytes.csv
 */
#pragma hcd key bytes
#pragma hcd value uint64

/* host ident user [time zone] "method url version" status bytes ... */
void map(hcd_emitter *out, hcd_bytes line)
{
    uint begin = hcd_find_byte(line, '"') + 1, end = begin;
    ulong bytes = 0; /* stays so for "-" */

    while (end < line.size && line.data[end] != '"')
        end += line.data[end] == '\\' ? 2 : 1;
    if (end >= line.size)
        return;

    hcd_bytes url = hcd_field(hcd_word(hcd_slice(line, begin, end), 1), '?', 0);
    hcd_parse_ulong(hcd_word(hcd_slice(line, end + 1, line.size), 1), &bytes);
    if (url.size > 0)
        hcd_emit(out, url, bytes);
}

ulong combine(ulong a, ulong b)
{
    return a + b;
}
