#include "collector/store/load.h"

#include <inttypes.h>

#include "collector/store/damage.h"
#include "collector/store/pack.h"
#include "collector/store/source.h"

#define COMMIT_BYTES (16 * MIB)
#define RECORD_BYTES 1024   /* what a record counts as, besides its samples or body */
#define MAX_EXACT_HOLES 100 /* later ones are recorded by the day, and are not logged */
#define REPORT_EVERY_NS (5 * NS_PER_S)

struct Load {
	const struct load_reader *reader;
	const struct loader *loader;
	void *self;
	struct load_progress progress;
	uint64_t piece, n_pieces; /* the one in hand, from 1, and all */
	size_t bytes;		  /* added since the last commit */
	int64_t reported_ns;
	uint64_t n_holes;
};

bool load_wants_piece(Load *load)
{
	return ++load->piece > load->progress.pieces;
}

static bool commit(Load *load, uint64_t pieces, GError **error)
{
	load->bytes = 0;
	load->progress.pieces = MAX(load->progress.pieces, pieces);
	return load->loader->commit(load->self, &load->progress, error);
}

bool load_end_piece(Load *load, GError **error)
{
	/* Commits start small, so that a target that takes nothing is found out at once. */
	if (load->piece <= load->progress.pieces ||
	    (load->bytes < COMMIT_BYTES && load->piece < 4 * load->progress.pieces))
		return true;
	if (!commit(load, load->piece, error))
		return false;
	if (!load->reported_ns || tally_monotonic_ns() - load->reported_ns >= REPORT_EVERY_NS) {
		g_message("copied %" PRIu64 " of %" PRIu64 " pieces (%" PRIu64 "%%)", load->piece,
			  load->n_pieces, 100 * load->piece / MAX(load->n_pieces, 1));
		load->reported_ns = tally_monotonic_ns();
	}
	return true;
}

unsigned load_tier(const Load *load, int64_t ns)
{
	unsigned tier = 0;

	while (tier < TIERS && ns < load->reader->horizons.tier_ns[tier])
		tier++;
	return tier;
}

void load_add_source(Load *load, const struct load_source *source)
{
	load->bytes += RECORD_BYTES;
	load->loader->add_source(load->self, source);
}

void load_add_block(Load *load, const struct load_block *block)
{
	unsigned tier = load_tier(load, block->start_ns);
	struct load_block aligned = *block;

	if (tier == TIERS)
		return;
	if (tier)
		aligned.start_ns = align_down(block->start_ns, tiers[tier].width_ns);
	load->bytes += RECORD_BYTES * block->n_facts + sizeof(*block->samples) * block->n_samples +
		       (block->series_facts ? series_facts_bytes(block->series_facts) : 0);
	load->loader->add_block(load->self, &aligned, tier);
}

void load_add_batch(Load *load, const struct load_batch *batch)
{
	load->bytes += RECORD_BYTES + batch->packed.left;
	if (batch->start_ns >= load->reader->horizons.raw_ns)
		load->loader->add_batch(load->self, batch);
}

void load_add_receipt(Load *load, const struct load_receipt *receipt)
{
	load->bytes += RECORD_BYTES;
	load->loader->add_receipt(load->self, receipt);
}

void load_add_partial(Load *load, const struct load_partial *partial)
{
	load->bytes += RECORD_BYTES;
	load->loader->add_partial(load->self, partial);
}

void load_add_document(Load *load, const struct store_document *document)
{
	load->bytes += RECORD_BYTES + g_bytes_get_size(document->body);
	if (!g_str_equal(document->kind, LOAD_DOCUMENT_KIND))
		load->loader->add_document(load->self, document);
}

static bool add_hole(void *load, const struct store_document *document, GError **error)
{
	load_add_document(load, document);
	return true;
}

void load_add_damage(Load *load, const struct store_source *source, int64_t from_ns, int64_t to_ns,
		     bool raw_only)
{
	struct damage hole = { source ? source_id_of(source) : DAMAGE_ANY_SOURCE, from_ns, to_ns,
			       raw_only };
	g_autofree char *what = damage_describe(&hole);
	g_autoptr(DamageSet) set = damage_set_new();
	int64_t day_ns = tiers[TOP_TIER].width_ns;

	if (++load->n_holes <= MAX_EXACT_HOLES)
		g_warning("left out as damaged: %s%s%s", what, source ? ", of the host " : "",
			  source ? source->host : "");
	else
		hole = (struct damage){ DAMAGE_ANY_SOURCE, align_down(from_ns, day_ns),
					align_up(to_ns, day_ns), raw_only };
	damage_set_add(set, hole);
	damage_set_documents(set, add_hole, load, NULL);
}

bool load_read_progress(void *progress, const struct store_document *document, GError **error)
{
	if (g_bytes_get_size(document->body) != sizeof(struct load_progress))
		return unpack_fail(error, "record of a migration");
	memcpy(progress, g_bytes_get_data(document->body, NULL), sizeof(struct load_progress));
	return true;
}

static bool count_pieces(Load *load, GError **error)
{
	Load counter = { load->reader, .progress.pieces = LOAD_COMPLETE };

	if (!load->reader->read(load->reader->self, &counter, error))
		return false;
	load->n_pieces = counter.piece;
	return true;
}

bool load_run(const struct load_reader *reader, const struct loader *loader, void *self,
	      GError **error)
{
	Load load = { reader, loader, self };

	if (!loader->get_progress(self, &load.progress, error))
		return false;
	if (load.progress.fingerprint && load.progress.fingerprint != reader->fingerprint)
		return tally_fail(error, TALLY_ERROR_CONFLICT,
				  "another store, or this one as it was before, was copied there");
	if (load.progress.pieces >= LOAD_COMPLETE)
		return true;
	if (load.progress.fingerprint)
		g_message("resuming after piece %" PRIu64, load.progress.pieces);
	load.progress.fingerprint = reader->fingerprint;
	if (!commit(&load, 0, error) || !count_pieces(&load, error) ||
	    !reader->read(reader->self, &load, error))
		return false;
	if (load.n_holes)
		g_warning("damaged parts that were left out: %" PRIu64 "\n"
			  "  answers that need them say data_damaged, and --check lists them",
			  load.n_holes);
	loader->set_horizons(self, &reader->horizons);
	return commit(&load, LOAD_COMPLETE, error);
}
