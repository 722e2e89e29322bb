/* The applications. Each is a program in apps/, such as any user could write. */
#include "proto/ops/mapreduce/program.h"

extern const char wordcount_cl[], grep_cl[], histogram_cl[], inverted_index_cl[], kmeans_cl[],
    linear_regression_cl[];

const char *mapreduce_app(const char *name, size_t length, struct error *error)
{
    static const struct {
        const char *name, *source;
    } apps[] = {
        {"wordcount", wordcount_cl}, {"grep", grep_cl},
        {"histogram", histogram_cl}, {"inverted-index", inverted_index_cl},
        {"kmeans", kmeans_cl},       {"linear-regression", linear_regression_cl},
    };
    char names[LIMIT_ERROR_BYTES] = "";

    for (size_t i = 0; i < COUNT_OF(apps); i++) {
        if (text_equals(name, length, apps[i].name))
            return apps[i].source;
        text_append(names, sizeof names, "%s%s", i > 0 ? ", " : "", apps[i].name);
    }
    error_format(error, ERROR_BAD_ARGUMENT, "there is no app \"%.*s\"; there are %s",
                 (int)MIN(length, MAPREDUCE_NAME_BYTES), name, names);
    return NULL;
}
