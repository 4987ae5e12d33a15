/*
 * Upgrades an SQLite store. The new file is built in a folder beside the old one, and takes its
 * place in one rename once it is complete and on the disk.
 */
#pragma once

#include "collector/store/store.h"

/* Does nothing unless the data folder has a store of an older format. */
bool sqlite_upgrade(const struct store_options *options, GError **error);
