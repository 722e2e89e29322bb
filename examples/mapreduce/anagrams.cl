/*
 * Words with the same letters: keys of the program's own making, and groups instead of a reduce.
 *
 *     hc-submit mapreduce anagrams.cl book.txt shortest=5 -o anagrams.tsv
 */
#pragma hcd input words
#pragma hcd key bytes
#pragma hcd value bytes
#pragma hcd mode group distinct
#pragma hcd param shortest uint32 = 1

#define LONGEST 64

void map(hcd_emitter *out, hcd_bytes word)
{
    if (word.size < hcd_param(out, shortest) || word.size > LONGEST)
        return;

    global uchar *letters = hcd_new(out, word.size);
    for (uint i = 0; i < word.size; i++) {
        uchar letter = hcd_to_lower(word.data[i]);
        uint at = i;

        for (; at > 0 && letters[at - 1] > letter; at--)
            letters[at] = letters[at - 1];
        letters[at] = letter;
    }
    hcd_emit(out, (hcd_bytes){letters, word.size}, hcd_lower(out, word));
}
