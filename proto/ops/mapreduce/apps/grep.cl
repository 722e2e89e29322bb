/* The lines that hold a fixed string, each under its input's number and its own. */
#pragma hcd key uint64[2]
#pragma hcd value bytes
#pragma hcd order none
#pragma hcd param pattern bytes
#pragma hcd param ignore_case bool = false
#pragma hcd param invert bool = false

bool holds_in_any_case(hcd_bytes line, hcd_bytes pattern)
{
    for (uint at = 0; at + pattern.size <= line.size; at++) {
        uint i = 0;

        while (i < pattern.size && hcd_to_lower(line.data[at + i]) == hcd_to_lower(pattern.data[i]))
            i++;
        if (i == pattern.size)
            return true;
    }
    return false;
}

void map(hcd_emitter *out, hcd_bytes line)
{
    hcd_bytes pattern = hcd_param(out, pattern);
    bool holds = hcd_param(out, ignore_case) ? holds_in_any_case(line, pattern)
                                             : hcd_find(line, pattern) >= 0;
    hcd_key place = {{hcd_input_number(out), hcd_record_number(out) + 1}};

    if (holds != hcd_param(out, invert))
        hcd_emit(out, place, line);
}
