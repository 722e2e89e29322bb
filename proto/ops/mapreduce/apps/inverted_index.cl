/* For each word, the inputs that hold it; or with `lines`, the lines of the one input. */
#pragma hcd key bytes
#pragma hcd value uint64
#pragma hcd mode group distinct
#pragma hcd param lines bool = false

void map(hcd_emitter *out, hcd_bytes line)
{
    bool by_line = hcd_param(out, lines);
    hcd_bytes word;

    if (by_line && hcd_input_number(out) > 0)
        hcd_fail(out, "an index of lines takes one input");
    while (hcd_next_word(&line, &word))
        hcd_emit(out, word, by_line ? hcd_record_number(out) + 1 : hcd_input_number(out));
}
