#pragma once

#include "proto/audit/books.h"

/* Applies every rule to the books, and copies out what a result shows. */
TallyAuditResult *result_of(const Books *books);
