/* Fills a new SQLite store from a recording, which may be an export. */
#pragma once

#include "collector/query/selection.h"

/* Sets `data` if it is an export. `goes_on` is asked now and then, and fails to end the work. */
bool recording_load(GBytes *recording, const struct store_options *options,
		    struct opened_data *data, bool (*goes_on)(GError **error), GError **error);
