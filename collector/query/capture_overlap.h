/* Tells an audit when an answer adds up captures that measured one host at the same time. */
#pragma once

#include "collector/query/host_list.h"

void capture_overlap_note(TallyAudit *audit, const HostList *hosts);
