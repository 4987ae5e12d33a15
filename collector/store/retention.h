/*
 * Stands between the settings, the system clock and expiry, so that a mistake in either erases
 * nothing. What it must remember across restarts is one document, which collectors that share a
 * store also share. One thread at a time, but for retention_hold_left_ns().
 */
#pragma once

#include "collector/store/store.h"

typedef struct Retention Retention;

/* INVALID if the store's options would erase much of it at once, and that is not confirmed. */
Retention *retention_open(Store *store, GError **error);
/* Saves its state, if it can. */
void retention_close(Retention *retention);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Retention, retention_close)

/* One step of maintenance, by as much of the clock as can be believed. */
bool retention_maintain(Retention *retention, bool *more, GError **error);

/* For how much more running time expiry is held; 0 if it is not. */
int64_t retention_hold_left_ns(const Retention *retention);
