/*
 * What the hashes in blocks stand for: functions, stacks and series.
 *
 * An entry is written for each day in which it is used, so it expires with its data. A stack is
 * stored as its last few frames and the hash of the trunk below them, which many stacks share.
 */
#pragma once

#include "collector/store/clickhouse/schema.h"
#include "collector/store/digest.h"
#include "tally/base/intern.h"

/* Remembers, within a fixed size, what it has written. One thread at a time. */
typedef struct ChDictionaryWriter ChDictionaryWriter;

ChDictionaryWriter *ch_dictionary_writer_new(ChClient *client);
void ch_dictionary_writer_free(ChDictionaryWriter *writer);

/* Notes all that the digest's rows refer to, for data from the time `ns`. */
void ch_dictionary_writer_add(ChDictionaryWriter *writer, const Digest *digest, int64_t ns);
/* Writes what was noted. Every run of ch_dictionary_writer_add() must end with this. */
bool ch_dictionary_writer_insert(ChDictionaryWriter *writer, const struct store_query *limits,
				 GError **error);

/* Looks up hashes for one query: first name those wanted, then fetch them, then use them. */
typedef struct ChDictionaryReader ChDictionaryReader;

ChDictionaryReader *ch_dictionary_reader_new(ChClient *client, const struct store_query *query);
void ch_dictionary_reader_free(ChDictionaryReader *dictionary);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ChDictionaryReader, ch_dictionary_reader_free)

void ch_dictionary_reader_want_stack(ChDictionaryReader *dictionary, uint64_t hash);
void ch_dictionary_reader_want_series(ChDictionaryReader *dictionary, uint64_t hash);
/* `other_bytes` is what else the query holds. */
bool ch_dictionary_reader_fetch(ChDictionaryReader *dictionary, size_t other_bytes, GError **error);

/* Whether any of it was missing or damaged. */
bool ch_dictionary_reader_lacks_stack(const ChDictionaryReader *dictionary, uint64_t hash);
bool ch_dictionary_reader_lacks_series(const ChDictionaryReader *dictionary, uint64_t hash);

/* Of a stack that it does not lack. */
uint32_t ch_dictionary_reader_node(ChDictionaryReader *dictionary, uint64_t hash, TallyTree *tree);
/* Keeps the labels in `labels`. A hash that was not fetched gives a series with none. */
struct series ch_dictionary_reader_series(const ChDictionaryReader *dictionary, uint64_t hash,
					  struct tally_label labels[static TALLY_MAX_LABELS]);
