#include "daemon/fleet/sanitize.h"

#include <math.h>

#define clean_text(array) clean_bytes(array, sizeof(array))

static void clean_bytes(char *text, size_t size)
{
    text[size - 1] = '\0';
    text_sanitize(text);
}

/* Merely reading a bool that is neither 0 nor 1 is undefined. */
static void clean_flag(bool *flag)
{
    *flag = *(const unsigned char *)flag != 0;
}

static void clean_error(struct error *error)
{
    if (error->code == ERROR_NONE || (unsigned)error->code >= ERROR_CODE_COUNT)
        error->code = ERROR_DEVICE_FAILED;
    clean_text(error->message);
}

static bool is_time(const struct interval *interval)
{
    return isfinite(interval->start) && isfinite(interval->seconds) && interval->start >= 0 &&
           interval->seconds >= 0;
}

static bool clean_report(struct report *report, bool is_answer)
{
    clean_flag(&report->was_cold);
    clean_text(report->path);
    if (report->outcome == ORDER_REFUSED ||
        (is_answer && report->outcome == ORDER_DONE && report->error.code != ERROR_NONE)) {
        clean_error(&report->error);
    } else {
        report->error.code = ERROR_NONE;
        report->error.message[0] = '\0';
    }
    return (unsigned)report->outcome <= ORDER_MISSED && is_time(&report->upload) &&
           is_time(&report->compute) && is_time(&report->download);
}

static bool clean_info(struct device_info *info)
{
    clean_text(info->id);
    clean_text(info->name);
    clean_text(info->vendor);
    clean_text(info->platform);
    clean_text(info->driver);
    clean_text(info->pci);
    clean_text(info->uuid);
    clean_flag(&info->has_doubles);
    clean_flag(&info->has_svm);
    clean_flag(&info->shares_host_memory);
    return (unsigned)info->class < CLASS_COUNT && (unsigned)info->memory_mode < MEMORY_MODE_COUNT;
}

static bool clean_body(enum link_kind kind, union link_body *body)
{
    switch (kind) {
    case LINK_REPORT:
    case LINK_ANSWER:
    case LINK_ASIDE:
        return clean_report(&body->report, kind != LINK_REPORT);
    case LINK_ENDED:
    case LINK_USAGE:
        return true;
    case LINK_PREPARED:
        if (body->prepared.failure.code != ERROR_NONE)
            clean_error(&body->prepared.failure);
        return (unsigned)body->prepared.kind < CALL_KIND_COUNT;
    case LINK_HELLO:
        clean_text(body->build.text);
        return true;
    case LINK_DEVICE:
    case LINK_READY:
        return clean_info(&body->info);
    case LINK_FAILED:
        clean_error(&body->error);
        return true;
    default:
        return false;
    }
}

bool sanitize_message(struct link_message *received, struct error *error)
{
    return (received->tail_size <= LIMIT_ANSWER_BYTES &&
            clean_body(received->kind, &received->body)) ||
           error_set(error, ERROR_DEVICE_FAILED, "the worker sent an invalid message of kind %d",
                     received->kind);
}
