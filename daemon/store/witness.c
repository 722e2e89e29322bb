#include "daemon/store/witness.h"

#include <endian.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#define FILE_NAME "commits"

struct testimony {
    uint64_t commits, complement;
};

/* A file that is missing or damaged proves nothing. */
static uint64_t witnessed_commits(int fd)
{
    struct testimony read;

    if (pread(fd, &read, sizeof read, 0) != sizeof read || read.commits != ~read.complement)
        return 0;
    return le64toh(read.commits);
}

bool witness_open(struct witness *witness, const struct folder *folder, struct database *database,
                  bool is_new, struct error *error)
{
    /* On a full disk there may be no file, and the daemon must start all the same. */
    *witness =
        (struct witness){.fd = openat(folder->fd, FILE_NAME, O_RDWR | O_CREAT | O_CLOEXEC, 0600)};
    if (!is_new &&
        !database_integer(database, PLAIN_QUERY("SELECT next FROM sequences WHERE name = 'commit'"),
                          &witness->commits, error))
        return false;

    uint64_t witnessed = witnessed_commits(witness->fd);

    return witnessed <= witness->commits ||
           error_set(error, ERROR_DATA_LOST,
                     "%s is damaged: it lacks the last %" PRIu64 " of %" PRIu64 " commits; restore "
                     "the folder from a backup, or remove %s/" FILE_NAME " to go on without them",
                     database->path, witnessed - witness->commits, witnessed, folder->path);
}

void witness_close(struct witness *witness)
{
    if (witness->fd >= 0)
        close(witness->fd);
}

bool witness_commit(struct witness *witness, struct database *database, struct error *error)
{
    uint64_t commits = witness->commits + 1;
    const struct testimony written = {htole64(commits), ~htole64(commits)};

    if (!database_run(database,
                      QUERY("REPLACE INTO sequences VALUES ('commit', ?)", SQL_INTEGER(commits)),
                      error) ||
        !database_run(database, PLAIN_QUERY("COMMIT"), error))
        return false;
    witness->commits = commits;
    (void)!pwrite(witness->fd, &written, sizeof written, 0); /* a failure only makes it lag */
    return true;
}
