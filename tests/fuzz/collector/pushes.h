/* What the fuzz targets of pushed profiles share. */
#pragma once

#include "collector/ingest/push.h"

#define PUSHES_NOW_NS (1800000000 * NS_PER_S)

/* Has `read` add the bytes to a push. It must give an error, or else only valid batches. */
void pushes_exercise(bool (*read)(Push *push, GBytes *bytes, GError **error), const uint8_t *data,
		     size_t size);
