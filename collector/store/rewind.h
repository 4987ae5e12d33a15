/* Brings back horizons that a wrong clock has left in the future, where they refuse every batch. */
#pragma once

#include "collector/store/store.h"

/* Does nothing to horizons that are in the past. Sets `rewound` if it moved the oldest. */
bool rewind_horizons(Store *store, int64_t now_ns, bool *rewound, GError **error);
