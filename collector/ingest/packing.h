/* An import's batches, compressed as they come, so that memory does not follow their stacks. */
#pragma once

#include "tally/profile/origin.h"

struct packing {
	TallyOrigin *origin; /* of the import in hand */
	GByteArray *upload;
	size_t unpacked_bytes, max_unpacked_bytes;
};

/* For tally_import_options, with the struct packing as its context. */
bool packing_take_batch(void *packing, const TallyImport *import, TallyBuilder *builder, bool last,
			GError **error);
