/* Public views, and their translation to and from those of the protocol. */
#pragma once

#include "client/lib/status.h"
#include "proto/view.h"

#include <msgpack.h>

/* Checks a caller's view. For plain memory, its offset is folded into `*memory`. */
bool view_import(const struct hcd_view *given, struct view *view, char **memory,
                 struct error *error);

struct hcd_view view_export(const struct view *view, void *memory, struct hcd_array *array);

/* A gapless view of the same shape, in the order that is quicker to copy. */
struct view view_compacted(const struct view *view);

/* Copies between views of one type and shape that do not overlap. */
void view_copy(const struct view *to, char *target, const struct view *from, const char *source);

/* Packs the elements as an inline array. */
bool view_pack_inline(const struct view *view, const char *memory, msgpack_packer *packer,
                      struct error *error);
