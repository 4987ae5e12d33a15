/* The frames that stand for samples which were taken but not kept. */
#include "proto/profile/model.h"

const char *tally_loss_name(enum tally_loss loss)
{
	return loss == LOSS_LOST ? TALLY_LOST : TALLY_DROPPED;
}

u128 tally_loss_value(const struct tally_facts *facts, enum tally_loss loss, enum tally_value value)
{
	if (loss == LOSS_LOST)
		return facts->sum[value == VALUE_SAMPLES ? SUM_LOST : SUM_LOST_WEIGHT];

	struct tally_discarded dropped = tally_facts_discarded(facts);

	return value == VALUE_SAMPLES ? dropped.samples : dropped.weight;
}

void tally_profile_add_losses(TallyProfile *profile, enum tally_side side,
			      const struct tally_facts *facts, bool drawn)
{
	for (int loss = 0; loss < TALLY_LOSSES; loss++) {
		u128 samples = tally_loss_value(facts, loss, VALUE_SAMPLES);
		u128 weight = tally_loss_value(facts, loss, VALUE_WEIGHT);

		profile->sampling[side].losses[VALUE_SAMPLES] += samples;
		profile->sampling[side].losses[VALUE_WEIGHT] += weight;
		if (drawn && (samples || weight))
			tally_profile_add(profile, side,
					  tally_profile_stem(profile, NULL, tally_loss_name(loss)),
					  samples, weight);
	}
}

u128 profile_loss(const TallyProfile *profile, enum tally_side side, enum tally_loss loss,
		  enum tally_value value)
{
	uint32_t name = tally_profile_find(profile, tally_loss_name(loss));
	u128 sum = profile_correction(profile, side, value, name).self;

	for (size_t node = 1; name != TALLY_NO_NAME && node < profile->trie.n_nodes; node++)
		if (profile->trie.nodes[node].function == name)
			sum += profile_self(profile, side, node, value);
	return sum;
}

u128 tally_profile_kept(const TallyProfile *profile, enum tally_side side, enum tally_value value)
{
	u128 kept = tally_profile_total(profile, side, value);

	for (int loss = 0; loss < TALLY_LOSSES; loss++)
		kept -= profile_loss(profile, side, loss, value);
	return kept;
}

bool tally_name_is_loss(const struct tally_name *name)
{
	return g_str_equal(name->text, TALLY_LOST) || g_str_equal(name->text, TALLY_DROPPED);
}
