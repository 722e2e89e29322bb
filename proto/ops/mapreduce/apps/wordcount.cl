/* How often each word occurs. */
#pragma hcd input words
#pragma hcd key bytes
#pragma hcd value uint64

void map(hcd_emitter *out, hcd_bytes word)
{
    hcd_emit(out, word, 1);
}

ulong combine(ulong a, ulong b)
{
    return a + b;
}
