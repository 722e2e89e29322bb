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
    hcd_bytes request;
    ulong bytes = 0; /* stays so for "-" */

    for (int i = 0; i < 6; i++)
        hcd_next_quoted(&line, ' ', &request);

    hcd_bytes url = hcd_field(hcd_word(request, 1), '?', 0);
    hcd_parse_ulong(hcd_word(line, 1), &bytes);
    if (url.size > 0)
        hcd_emit(out, url, bytes);
}

ulong combine(ulong a, ulong b)
{
    return a + b;
}
