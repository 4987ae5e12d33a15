/* The AUDIT object. */
#pragma once

#include "proto/audit/findings.h"

json_t *statement_json(const Books *books, GArray *findings);
