/* A body that a handler writes while the I/O thread sends it. This is the I/O thread's side. */
#pragma once

#include "proto/http/request.h"

enum stream_state { STREAM_OPEN, STREAM_WHOLE, STREAM_BROKEN };

/* Takes up to `room` bytes and says how many. With none, `state` says whether more will come. */
size_t stream_take(struct stream *stream, void *buffer, size_t room, enum stream_state *state);
/* Makes writing fail from now on. */
void stream_break(struct stream *stream);
void stream_free(struct stream *stream);
