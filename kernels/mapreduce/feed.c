#include "kernels/mapreduce/feed.h"

#include "kernels/mapreduce/elements.h"

#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define UPLOADED_PIECE_BYTES (64 * MIB) /* long enough to hide launches, and soon under way */
#define WRAPPED_PIECE_BYTES GIB
#define SAMPLE_BYTES (16 * KIB)
#define CPU_SLICE_BYTES (32 * KIB)
#define CPU_SLICES_PER_ITEM 16
#define GPU_SLICE_BYTES 64
#define LEAST_NUMBERED_SLICES 1024

static const struct host_operand *input_of(const struct session *session)
{
    return &session->call->visits[0];
}

static bool is_text(const struct session *session)
{
    return mapreduce_reads_text(&session->setup->program);
}

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

/* The first place from `at`, which is not 0, that follows a delimiter; or else `limit`. */
static uint64_t start_from(const struct session *session, uint64_t at, uint64_t limit)
{
    const struct mapreduce_program *program = &session->setup->program;
    const char *text = visited_start(input_of(session));

    if (at >= limit)
        return limit;
    if (program->input == INPUT_LINES) {
        const char *found = memchr(text + at - 1, program->delimiter, limit - at);
        return found ? (uint64_t)(found - text) + 1 : limit;
    }
    while (at < limit && !is_space(text[at - 1]))
        at++;
    return at;
}

/* The last such place up to `at`; or else `limit`. */
static uint64_t start_up_to(const struct session *session, uint64_t at, uint64_t limit)
{
    const struct mapreduce_program *program = &session->setup->program;
    const char *text = visited_start(input_of(session));

    if (program->input == INPUT_LINES) {
        const char *found = memrchr(text + limit, program->delimiter, at - limit);
        return found ? (uint64_t)(found - text) + 1 : limit;
    }
    while (at > limit && !is_space(text[at - 1]))
        at--;
    return at;
}

static uint64_t count_delimiters(const struct session *session, uint64_t begin, uint64_t end)
{
    const unsigned char *text = (const unsigned char *)visited_start(input_of(session));
    unsigned char delimiter = session->setup->program.delimiter;
    uint64_t count = 0;

    /* A fixed length and a narrow sum let the compiler use vectors. */
    for (; end - begin >= 64; begin += 64) {
        unsigned char found = 0;

        for (int i = 0; i < 64; i++)
            found += text[begin + i] == delimiter;
        count += found;
    }
    for (; begin < end; begin++)
        count += text[begin] == delimiter;
    return count;
}

static uint64_t guess_record_bytes(const struct session *session, uint64_t begin, uint64_t end)
{
    if (session->setup->program.input != INPUT_LINES)
        return session->setup->unit_bytes;

    uint64_t stop = start_from(session, MIN(begin + SAMPLE_BYTES, end), end);
    return MAX((stop - begin) / MAX(count_delimiters(session, begin, stop), 1), 1);
}

void feed_begin(struct session *session, struct feed *feed, uint64_t begin, uint64_t end)
{
    feed->next = begin;
    feed->end = end;
    feed->ahead_end = 0;
    if (is_text(session)) {
        uint64_t size = view_bytes(&input_of(session)->view);
        bool has_mark =
            size >= 3 && memcmp(visited_start(input_of(session)), BYTE_ORDER_MARK, 3) == 0;
        uint64_t first = has_mark ? 3 : 0;

        feed->next = begin <= first ? first : start_from(session, begin, end);
        if (feed->next < end)
            feed->end = start_from(session, end, size);
    }
    if (feed_has_more(feed))
        feed->record_bytes = guess_record_bytes(session, feed->next, feed->end);
}

static bool works_in_place(const struct session *session)
{
    const struct host_operand *input = input_of(session);

    return session->call->stay->device->info.memory_mode == MEMORY_ZERO_COPY &&
           (session->setup->program.input != INPUT_ROWS ||
            elements_in_place(input->bytes, &input->view, session->setup->element));
}

static uint64_t piece_bytes(const struct session *session, const struct feed *feed)
{
    if (works_in_place(session))
        return MIN(WRAPPED_PIECE_BYTES, session->call->stay->device->info.max_allocation / 2);
    return MIN(MAX(UPLOADED_PIECE_BYTES, feed->record_bytes * session->budget.writers),
               MIN(session->budget.input_bytes, WRAPPED_PIECE_BYTES));
}

/* Where the next piece ends. It is larger than usual only if its one record is. */
static uint64_t cut(const struct session *session, const struct feed *feed)
{
    uint64_t end = feed->next + MAX(piece_bytes(session, feed) / session->setup->unit_bytes, 1);

    if (end >= feed->end || !is_text(session))
        return MIN(end, feed->end);

    uint64_t earlier = start_up_to(session, end, feed->next);
    return earlier > feed->next ? earlier : start_from(session, end, feed->end);
}

static bool upload(struct session *session, struct feed *feed, struct depot *depot, uint64_t end,
                   bool is_ahead, struct error *error)
{
    struct view view = mapreduce_records(session->setup, input_of(session)->view, feed->next, end);
    uint64_t usual = MIN(piece_bytes(session, feed), session->setup->input_bytes);
    uint64_t bytes = MAX((end - feed->next) * session->setup->unit_bytes, usual);

    if (depot->bytes > 2 * MAX(bytes, session->budget.input_bytes))
        session_release(session, depot);
    return (session_reserve(session, depot, bytes, "a record is too long", error) &&
            elements_upload(session->call, depot->memory, 0, input_of(session)->bytes, &view,
                            session->setup->element, is_ahead, error)) ||
           error_context(error, "inputs.%u", session->input);
}

bool feed_revisit(struct session *session, struct feed *feed, struct error *error)
{
    struct hcd_piece *piece = &feed->piece;
    uint64_t unit = session->setup->unit_bytes, offset = 0;

    if (!feed->is_wrapped)
        return true;
    feed->memory =
        engine_wrap(session->call, visited_start(input_of(session)) + piece->position * unit,
                    piece->size * unit, &offset, error);
    piece->offset = offset;
    return feed->memory;
}

static bool wants_numbers(const struct session *session)
{
    return session->setup->program.wants_numbers && session->setup->program.input == INPUT_LINES;
}

/* With a table a work-item takes many slices, and otherwise one. */
static uint choose_slice_size(const struct session *session, const struct feed *feed, uint items)
{
    uint64_t size = feed->piece.size, unit = session->setup->unit_bytes;
    uint64_t slice = is_text(session) ? MAX(GPU_SLICE_BYTES, feed->record_bytes) : 1;

    if (!session->form.has_table)
        return (uint)MAX(CEIL_DIV(size, items), MIN(slice, GPU_SLICE_BYTES));
    if (session->form.is_cpu)
        slice = MAX(MIN(size / items / CPU_SLICES_PER_ITEM, CPU_SLICE_BYTES / unit), 1);
    if (wants_numbers(session))
        slice = MAX(slice, CEIL_DIV(size, MAX(session->budget.items, LEAST_NUMBERED_SLICES)));
    return (uint)MAX(MIN(slice, size), 1);
}

static bool number_slices(struct session *session, struct feed *feed, struct error *error)
{
    const struct hcd_piece *piece = &feed->piece;
    struct tape tape = {0};
    uint64_t *numbers = tape_extend(&tape, piece->slices * sizeof *numbers, error);

    if (feed->counted.round != session->round || feed->counted.input != session->input)
        feed->counted = (__typeof__(feed->counted)){session->round, session->input, 0, 0};
    for (uint i = 0; numbers && i < piece->slices; i++) {
        uint64_t position = piece->position + (uint64_t)i * piece->slice_size;

        feed->counted.delimiters += count_delimiters(session, feed->counted.position, position);
        feed->counted.position = position;
        numbers[i] = feed->counted.delimiters;
    }

    bool succeeded =
        numbers && session_reserve(session, &feed->numbers, tape.size, "line numbers", error) &&
        engine_upload(session->call, feed->numbers.memory, 0, numbers, tape.size, error);
    tape_clear(&tape);
    return succeeded;
}

static bool bring(struct session *session, struct feed *feed, uint64_t end, struct error *error)
{
    struct depot spent = feed->depots[0];

    feed->is_wrapped = works_in_place(session);
    if (feed->is_wrapped)
        return feed_revisit(session, feed, error);
    if (feed->ahead_end == end) {
        feed->depots[0] = feed->depots[1];
        feed->depots[1] = spent;
    } else if (!upload(session, feed, &feed->depots[0], end, false, error)) {
        return false;
    }
    feed->memory = feed->depots[0].memory;
    return true;
}

bool feed_advance(struct session *session, struct feed *feed, uint items, struct error *error)
{
    struct hcd_piece *piece = &feed->piece;
    uint64_t end = feed->ahead_end > feed->next ? feed->ahead_end : cut(session, feed);
    uint64_t bytes = (end - feed->next) * session->setup->unit_bytes;

    if (bytes > MAPREDUCE_PIECE_BYTES)
        return error_set(error, ERROR_TOO_LARGE,
                         "inputs.%u: the record at byte %llu is %s, and must be under 2 GiB",
                         session->input, (unsigned long long)feed->next, text_bytes(bytes).text);
    *piece = (struct hcd_piece){.position = feed->next,
                                .size = (uint)(end - feed->next),
                                .input = session->input,
                                .round = session->round};
    piece->slice_size = choose_slice_size(session, feed, items);
    piece->slices = (uint)CEIL_DIV((uint64_t)piece->size, piece->slice_size);
    if (!bring(session, feed, end, error))
        return false;
    feed->next = end;
    return !wants_numbers(session) || number_slices(session, feed, error);
}

bool feed_look_ahead(struct session *session, struct feed *feed, struct error *error)
{
    if (feed->is_wrapped || !feed_has_more(feed) || feed->ahead_end > feed->next)
        return true;

    uint64_t end = cut(session, feed);
    if ((end - feed->next) * session->setup->unit_bytes > session->budget.input_bytes)
        return true;
    feed->ahead_end = end;
    return upload(session, feed, &feed->depots[1], end, true, error);
}

void feed_arguments(const struct session *session, const struct feed *feed,
                    struct argument arguments[FEED_ARGUMENTS])
{
    arguments[0] = ARG(feed->piece);
    arguments[1] = ARG(feed->memory);
    arguments[2] = wants_numbers(session) ? ARG(feed->numbers.memory) : ARG(session->params.memory);
    arguments[3] = ARG(session->params.memory);
    arguments[4] = ARG(session->scratch.memory);
}

void feed_release(struct session *session, struct feed *feed)
{
    for (size_t i = 0; i < COUNT_OF(feed->depots); i++)
        session_release(session, &feed->depots[i]);
}
