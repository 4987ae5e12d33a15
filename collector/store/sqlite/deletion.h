/* The back end's erase() and purge(); see eraser.h. */
#pragma once

#include "collector/store/eraser.h"

enum step_result deletion_erase(void *self, struct erasure *erasure, GError **error);
enum step_result deletion_purge(void *store, struct purge *purge, GError **error);
