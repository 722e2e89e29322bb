/* The briefs of the puppet: an engine that takes the place of all others in a worker for tests. */
#pragma once

#include <stdint.h>

enum act {
    ACT_COUNT,    /* answers how many errands its stay has had */
    ACT_FAIL,     /* with the code `number`, and `text` as its log */
    ACT_ALLOCATE, /* `number` bytes, which the stay keeps; answers with what is spare */
    ACT_RELAY,    /* visit 0 through the device to visit 1; with uploads ahead if `number` is set */
    ACT_UPLOAD,   /* visit 0, in pieces of `number` bytes */
    ACT_BUILD,    /* `text` */
    ACT_LAUNCH,   /* kernel `go` of `text`, over `number` items, on placed or wrapped operands */
    ACT_SHELVE,   /* `number` bytes under visit 0's stamp; answers whether they were there */
    ACT_LINGER,   /* until the stay is abandoned */
    ACT_ATTEMPT,  /* the attempt `number` on `text` or `target`; answers with errno */
};

/* What hostile code would try. The first ones take a path, and the later ones a process. */
enum attempt {
    TRY_READ,
    TRY_LIST,
    TRY_WRITE,
    TRY_TRUNCATE,
    TRY_REMOVE,
    TRY_CHMOD,
    TRY_LINK,    /* into the current folder */
    TRY_SYMLINK, /* likewise */
    TRY_CONNECT,
    TRY_DATAGRAM,
    TRY_TCP,     /* to port `target` of the loopback address */
    TRY_COMMAND, /* answers with its status */
    TRY_SIGNAL,
    TRY_SIGNAL_THREAD,
    TRY_SIGNAL_BY_PIDFD,
    TRY_OWN_SIGNALS, /* make it the owner of a descriptor */
    TRY_TRACE,
    TRY_PEEK,
    TRY_LIMIT,
    TRY_RENICE,
    TRY_UNPROTECT, /* visit 0 */
    TRY_REOPEN,    /* descriptor `target`, for writing */
    TRY_NAMESPACE,
    TRY_OUTLIVE,  /* the daemon */
    TRY_ALLOCATE, /* `target` GiB */
    TRY_SHARE,    /* a page, which no limit on private memory counts */
    TRY_FORK,     /* a child that tries to leave its group and stays; answers with its id */
    TRY_FILL,     /* the disk, until it is stopped */
    TRY_SEND,     /* the misdeed `target`, over the link */
    TRY_PRINT,    /* `text` without end, and then abort */
};

enum misdeed {
    SEND_NOISE,
    SEND_FLOOD,    /* of well-formed messages */
    SEND_OVERLONG, /* a message that never ends */
    SEND_HALF,     /* a message, and then nothing */
    SEND_REFUSAL,  /* so as to run again and again */
    SEND_FORGERY,  /* an answer to another order, with absurd times */
    SEND_EXIT,
    SEND_NOTHING, /* and read nothing either */
};

struct engine_call;
struct script;
uint64_t puppet_attempt(struct engine_call *call, const struct script *script);

struct script {
    enum act act;
    uint64_t number;
    int target;
    char text[1024];
};
