/* Framing over a real socket pair: message boundaries, limits and descriptors. */
#include "proto/channel.h"
#include "proto/value.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cmocka.h>

struct link {
    struct channel sender, receiver;
};

static int open_link(void **state)
{
    struct link *link = *state = test_malloc(sizeof *link);
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends), 0);
    channel_init(&link->sender, ends[0]);
    channel_init(&link->receiver, ends[1]);
    return 0;
}

static int close_link(void **state)
{
    struct link *link = *state;

    channel_close(&link->sender);
    channel_close(&link->receiver);
    test_free(link);
    return 0;
}

static struct message next_message(struct link *link)
{
    struct message message;
    struct error error;
    enum channel_status status;

    while ((status = channel_next(&link->receiver, &message, &error)) == CHANNEL_AGAIN) {
        assert_in_range(channel_flush(&link->sender, &error), CHANNEL_OK, CHANNEL_AGAIN);
        assert_int_equal(channel_receive(&link->receiver, &error), CHANNEL_OK);
    }
    assert_int_equal(status, CHANNEL_OK);
    return message;
}

/* Random bytes are nearly always some message, so msgpack-c can say where each should end. */
static void the_scanner_agrees_with_the_decoder(void **state)
{
    unsigned short random[3] = {1};
    int complete = 0;

    (void)state;
    for (int i = 0; i < 20000; i++) {
        char bytes[256];
        struct scan scan = {0};
        struct error error;
        enum scan_status status = SCAN_PARTIAL;
        size_t size = 0;

        for (size_t j = 0; j < sizeof bytes; j++)
            bytes[j] = (char)(j > 0 && nrand48(random) % 4 ? 0 : nrand48(random));
        while (status == SCAN_PARTIAL && size < sizeof bytes)
            status = scan_message(&scan, bytes, ++size, &error);
        if (status != SCAN_COMPLETE)
            continue;

        msgpack_unpacked unpacked;
        size_t end = 0;
        msgpack_unpacked_init(&unpacked);
        assert_int_equal(msgpack_unpack_next(&unpacked, bytes, sizeof bytes, &end),
                         MSGPACK_UNPACK_SUCCESS);
        msgpack_unpacked_destroy(&unpacked);
        assert_int_equal(scan.position, end);
        assert_int_equal(size, end);
        complete++;
    }
    assert_true(complete > 15000);
}

static void assert_refused(const char *bytes, size_t size, enum error_code code, const char *cause)
{
    struct scan scan = {0};
    struct error error;

    assert_int_equal(scan_message(&scan, bytes, size, &error), SCAN_INVALID);
    assert_int_equal(error.code, code);
    assert_non_null(strstr(error.message, cause));
}

static void limits_are_met_before_the_bytes_arrive(void **state)
{
    char nested[LIMIT_MESSAGE_DEPTH + 1];

    (void)state;
    memset(nested, 0x91, sizeof nested);
    assert_refused("\xdd\xff\xff\xff\xff", 5, ERROR_TOO_LARGE, "4294967295 values");
    assert_refused("\xdf\xff\xff\xff\xff", 5, ERROR_TOO_LARGE, "8589934590 values");
    assert_refused("\xc6\x04\x00\x00\x00", 5, ERROR_TOO_LARGE, "64.0 MiB");
    assert_refused(nested, sizeof nested, ERROR_TOO_LARGE, "nests");
    assert_refused("\x92\x00\xc1", 3, ERROR_BAD_MESSAGE, "byte 2");
}

static void count_release(void *count)
{
    ++*(int *)count;
}

static void large_and_small_messages_arrive_whole(void **state)
{
    static const size_t sizes[] = {0, 1, 16381, 5 * MIB, 7, 20000, 20000, 3};
    struct link *link = *state;
    char *bytes = test_malloc(5 * MIB + COUNT_OF(sizes));
    int released = 0;

    for (size_t i = 0; i < 5 * MIB + COUNT_OF(sizes); i++)
        bytes[i] = (char)(i % 251);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        channel_pack_borrowed(&link->sender, bytes + i, sizes[i], count_release, &released);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct message message = next_message(link);

        assert_int_equal(message.root.via.bin.size, sizes[i]);
        assert_memory_equal(message.root.via.bin.ptr, bytes + i, sizes[i]);
        message_close(&message);
    }
    assert_int_equal(released, COUNT_OF(sizes));
    test_free(bytes);
}

/* Each descriptor is a memfd whose size tells which it is. */
static void send_marks(struct link *link, int marks, int fds, off_t size)
{
    msgpack_packer *packer = channel_packer(&link->sender);

    for (int i = 0; i < fds; i++) {
        int fd = memfd_create("test", MFD_CLOEXEC);

        assert_int_equal(ftruncate(fd, size + i), 0);
        channel_attach_fd(&link->sender, fd);
        close(fd);
    }
    msgpack_pack_array(packer, marks);
    for (int i = 0; i < marks; i++) {
        msgpack_pack_map(packer, 1);
        pack_bool_field(packer, "fd", true);
    }
}

static void expect_fds(struct link *link, size_t count, off_t size)
{
    struct message message = next_message(link);

    assert_int_equal(message.fd_count, count);
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(lseek(message.fds[i], 0, SEEK_END), size + i);
        assert_int_equal(fcntl(message.fds[i], F_GETFD), FD_CLOEXEC);
    }
    message_close(&message);
}

static void descriptors_stay_with_their_messages(void **state)
{
    struct link *link = *state;

    send_marks(link, 0, 0, 0);
    send_marks(link, 2, 2, 10);
    send_marks(link, 0, 0, 0);
    send_marks(link, 1, 3, 20); /* two that nothing mentions */
    send_marks(link, 1, 1, 30);
    expect_fds(link, 0, 0);
    expect_fds(link, 2, 10);
    expect_fds(link, 0, 0);
    expect_fds(link, 1, 20);
    expect_fds(link, 1, 30);
    assert_int_equal(link->receiver.in.fd_count, 0);
}

static void a_vanished_peer_is_an_error_and_no_signal(void **state)
{
    struct link *link = *state;
    struct error error;

    channel_close(&link->receiver);
    send_marks(link, 1, 1, 0);
    assert_int_equal(channel_flush(&link->sender, &error), CHANNEL_CLOSED);
    assert_int_equal(channel_receive(&link->sender, &error), CHANNEL_CLOSED);
}

#define link_test(test) cmocka_unit_test_setup_teardown(test, open_link, close_link)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_scanner_agrees_with_the_decoder),
        cmocka_unit_test(limits_are_met_before_the_bytes_arrive),
        link_test(large_and_small_messages_arrive_whole),
        link_test(descriptors_stay_with_their_messages),
        link_test(a_vanished_peer_is_an_error_and_no_signal),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
