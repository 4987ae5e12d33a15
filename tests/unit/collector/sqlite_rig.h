/* Looks at the files of a rig whose store is SQLite, behind the store's back. */
#pragma once

#include "tests/unit/collector/store_rig.h"

/* `name` is a file in the store's folder. The size of a missing one is 0. */
char *sqlite_rig_path(const struct rig *rig, const char *name);
uint64_t sqlite_rig_size(const struct rig *rig, const char *name);
/* The first value that a statement gives, or NULL. */
char *sqlite_rig_ask(const struct rig *rig, const char *sql);
void sqlite_rig_assert_answer(const struct rig *rig, const char *sql, const char *expected);
/* Fails unless the store agrees with the model, and its tables with each other. */
void sqlite_rig_assert_sound(struct rig *rig);
/* Maintains until nothing more is due, or a step fails. */
void sqlite_rig_maintain(struct rig *rig, int64_t now_ns);
