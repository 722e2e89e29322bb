/* Fills a memfd with lines of words, in which a word of rank r is 1/r as likely as the first. */
#include "tests/bench/programs/contender.h"

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define WORDS_PER_LINE 12
#define PARTS 16

/* Walker's alias method: a draw picks an urn, and then one of its two words. */
struct urn {
    char letters[15];
    unsigned char size;
    uint32_t threshold, other;
};

struct part {
    pthread_t thread;
    const struct urn *urns;
    size_t vocabulary;
    char *begin, *end;
    uint64_t seed;
};

static uint64_t draw(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15U;

    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93U;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93U;
    return bits ^ bits >> 32;
}

/* Common words have 2 to 6 letters, and each tenfold rank adds one. */
static void spell(struct urn *urn, size_t rank, uint64_t *state)
{
    urn->size = (unsigned char)(2 + draw(state) % 5);
    for (; rank >= 10 && urn->size < sizeof urn->letters; rank /= 10)
        urn->size++;
    for (size_t i = 0; i < urn->size; i++)
        urn->letters[i] = (char)('a' + draw(state) % 26);
}

static struct urn *make_urns(size_t count)
{
    struct urn *urns = calloc(count, sizeof *urns);
    double *weights = calloc(count, sizeof *weights), sum = 0;
    uint64_t state = 1;

    require(urns && weights, "out of memory");
    for (size_t i = 0; i < count; i++)
        sum += 1.0 / (double)(i + 1);
    for (size_t i = 0; i < count; i++) {
        spell(&urns[i], i + 1, &state);
        weights[i] = (double)count / (double)(i + 1) / sum;
    }

    /* From the rarest up, each urn is topped up from the rarest word that has some to spare. */
    size_t giver = count - 1;
    for (size_t i = count - 1; i > 0; i--) {
        while (giver > 0 && (giver >= i || weights[giver] <= 1))
            giver--;
        urns[i].threshold = weights[i] < 1 ? (uint32_t)(weights[i] * UINT32_MAX) : UINT32_MAX;
        urns[i].other = (uint32_t)giver;
        weights[giver] -= 1 - weights[i];
    }
    free(weights);
    return urns;
}

static void *fill(void *context)
{
    struct part *part = context;
    uint64_t state = part->seed;
    char *at = part->begin;

    for (size_t count = 1; part->end - at > (ptrdiff_t)sizeof part->urns->letters; count++) {
        uint64_t bits = draw(&state);
        const struct urn *urn = &part->urns[(bits >> 32) * part->vocabulary >> 32];

        urn = (uint32_t)bits < urn->threshold ? urn : &part->urns[urn->other];
        memcpy(at, urn->letters, sizeof urn->letters);
        at += urn->size;
        *at++ = count % WORDS_PER_LINE == 0 ? '\n' : ' ';
    }
    memset(at, '\n', (size_t)(part->end - at));
    return NULL;
}

int main(int argc, char **argv)
{
    require(argc == 4, "takes VOCABULARY BYTES FD");
    size_t vocabulary = parse_count(argv[1]), bytes = parse_count(argv[2]);
    char *text = contender_map(argv[3], bytes);
    struct urn *urns = make_urns(vocabulary);
    struct part parts[PARTS];

    for (size_t i = 0; i < PARTS; i++) {
        parts[i] = (struct part){.urns = urns,
                                 .vocabulary = vocabulary,
                                 .begin = text + bytes * i / PARTS,
                                 .end = text + bytes * (i + 1) / PARTS,
                                 .seed = (i + 1) << 40};
        require(pthread_create(&parts[i].thread, NULL, fill, &parts[i]) == 0,
                "cannot start a thread");
    }
    for (size_t i = 0; i < PARTS; i++)
        pthread_join(parts[i].thread, NULL);
    free(urns);
    return 0;
}
