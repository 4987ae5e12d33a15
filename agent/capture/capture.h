/*
 * A capture: events, a target and a period, measured window by window. Every command and route
 * that measures anything does it through here.
 */
#pragma once

#include "agent/capture/spec.h"

typedef struct Capture Capture;

Capture *capture_start(const struct capture_spec *spec, capture_sink sink, void *context,
		       GError **error);
/* Ends it if it still runs, and waits until the sink has had the last window. Not for the sink. */
void capture_stop(Capture *capture);
void capture_free(Capture *capture);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Capture, capture_free)

/* From any thread: keep only this share, in (0, 1], of the samples, and scale their weights up. */
void capture_set_share(Capture *capture, double share);

/* From any thread. */
struct capture_progress capture_progress(const Capture *capture);
/* What it could not do as asked, and why, such as ":u was added". NULL-terminated. */
const char *const *capture_notes(const Capture *capture);
