/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Keys, expiry and bounds of the store, and segments that are not sound. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "paths/asker.h"

#define FEW 24

/* So that a file can be another's, without root. */
static uid_t uid_offset;

uid_t __real_geteuid(void);

uid_t __wrap_geteuid(void)
{
	return __real_geteuid() + uid_offset;
}

ASKER_TEST(store, every_part_of_the_key_counts, 1)
{
	struct rs_path_entry entry = entry_to(2), found;
	struct rs_path_key others[] = { entry.key, entry.key, entry.key,
					entry.key, entry.key };

	others[0].sgid = sim_host_gid(3);
	others[1].dgid.global.subnet_prefix++;
	others[2].pkey = 2;
	others[3].tos = 32;
	others[4].service = 2049;
	rs_path_store_put(&asker->store, &entry);
	for (size_t i = 0; i < BED_COUNT(others); i++) {
		cr_assert(
			!rs_path_store_find(&asker->store, &others[i], &found));
		entry.key = others[i];
		rs_path_store_put(&asker->store, &entry);
		cr_assert(
			rs_path_store_find(&asker->store, &others[i], &found));
	}
	cr_assert(is_cached(asker, 2));
}

static size_t count_cached(const struct asker *asker)
{
	size_t count = 0;

	for (unsigned int host = 1; host <= SIM_HOSTS; host++)
		count += is_cached(asker, host);
	return count;
}

ASKER_TEST(store, records_expire_across_the_last_quarter_of_the_lifetime, 1)
{
	size_t left = SIM_HOSTS;

	asker_resolve(asker, SIM_HOSTS);
	sim_advance(LIFETIME * 3 / 4 - 100 * RS_MSEC);
	cr_assert_eq(count_cached(asker), SIM_HOSTS);
	sim_advance(100 * RS_MSEC);
	for (int i = 0; i < 4; i++) {
		size_t before = left;

		sim_advance(LIFETIME / 16);
		left = count_cached(asker);
		cr_assert(before - left > SIM_HOSTS / 8, "%zu expired",
			  before - left);
	}
	cr_assert_eq(left, 0);
}

ASKER_TEST(store, an_answer_from_before_a_flush_is_not_kept, 1)
{
	sim_subnet()->delay = 50 * RS_MSEC;
	asker_ask(asker, 1);
	asker_step(asker);
	rs_path_store_flush(&asker->store, 0);
	asker_await(asker, 1);
	cr_assert(!is_cached(asker, 1));
}

ASKER_TEST(store, a_full_one_makes_room_for_the_newest, 1)
{
	struct rs_path_entry entry = entry_to(2), found;
	struct rs_path_store small;
	size_t kept = 0;

	BED_MUST(rs_path_store_create(&small, 64, LIFETIME));
	for (entry.key.service = 0; entry.key.service < 1000;
	     entry.key.service++) {
		sim_advance(1);
		entry.born = rs_now();
		rs_path_store_put(&small, &entry);
		kept += rs_path_store_find(&small, &entry.key, &found);
	}
	cr_assert_eq(kept, 1000);
	rs_path_store_close(&small);
}

static const char *name_of(const struct asker *asker)
{
	static char name[PATH_MAX];

	BED_MUST(
		rs_path_store_name(name, sizeof(name), folder(), &asker->port));
	return name;
}

static int share(const struct rs_sa_port *port)
{
	struct rs_path_store store;
	int err = rs_path_store_share(&store, folder(), port, LIFETIME);

	if (!err)
		rs_path_store_close(&store);
	return err;
}

ASKER_TEST(segment, is_private_and_bounded_whatever_the_umask, 1)
{
	static const mode_t masks[] = { 0, 0777 };
	struct stat file;

	for (size_t i = 0; i < BED_COUNT(masks); i++) {
		mode_t before = umask(masks[i]);

		folder_empty();
		BED_MUST(share(&asker->port));
		umask(before);
		cr_assert(!stat(name_of(asker), &file));
		cr_assert_eq(file.st_mode, S_IFREG | 0600);
		cr_assert_lt(file.st_size, 4 * MIB);
	}
}

ASKER_TEST(segment, each_subnet_and_port_has_its_own, 1)
{
	struct rs_sa_port port = asker->port;

	BED_MUST(share(&port));
	port.gid.global.subnet_prefix++;
	BED_MUST(share(&port));
	port.gid.global.interface_id++;
	BED_MUST(share(&port));
	cr_assert_eq(folder_empty(), 3);
}

ASKER_TEST(segment, one_with_another_header_is_ignored, 1)
{
	struct rs_path_segment *segment = asker->store.segment;

	segment->slot_count *= 2;
	cr_assert_eq(share(&asker->port), -EBADMSG);
	segment->version++;
	cr_assert_eq(share(&asker->port), -EPROTONOSUPPORT);
	segment->magic++;
	cr_assert_eq(share(&asker->port), -EBADMSG);
}

ASKER_TEST(segment, one_of_another_size_is_ignored, 1)
{
	static const off_t sizes[] = { 8 * MIB, 4096, 10, 0 };

	for (size_t i = 0; i < BED_COUNT(sizes); i++) {
		cr_assert(!truncate(name_of(asker), sizes[i]));
		cr_assert_eq(share(&asker->port), -EBADMSG);
	}
}

ASKER_TEST(segment, one_that_others_can_reach_is_ignored, 1)
{
	static const mode_t modes[] = { 0640, 0620, 0604, 0602 };

	for (size_t i = 0; i < BED_COUNT(modes); i++) {
		cr_assert(!chmod(name_of(asker), modes[i]));
		cr_assert_eq(share(&asker->port), -EPERM);
	}
}

ASKER_TEST(segment, one_of_another_owner_is_ignored, 1)
{
	char ours[PATH_MAX];

	snprintf(ours, sizeof(ours), "%s", name_of(asker));
	uid_offset = 1;
	cr_assert(!rename(ours, name_of(asker)));
	cr_assert_eq(share(&asker->port), -EPERM);
	uid_offset = 0;
}

ASKER_TEST(segment, a_link_or_a_pipe_is_ignored, 1)
{
	char moved[PATH_MAX];

	snprintf(moved, sizeof(moved), "%s/moved", folder());
	cr_assert(!rename(name_of(asker), moved));
	cr_assert(!symlink(moved, name_of(asker)));
	cr_assert_eq(share(&asker->port), -EPERM);
	folder_empty();
	cr_assert(!mkfifo(name_of(asker), 0600));
	cr_assert_eq(share(&asker->port), -EPERM);
}

static void damage(void *bytes, size_t len)
{
	static const uint64_t spans[] = { 1, 1000, 1000 * RS_MSEC, UINT64_MAX };
	uint64_t *word = (uint64_t *)bytes + sim_random(len / sizeof(*word));
	uint64_t noise = sim_random(spans[sim_random(BED_COUNT(spans))]);

	if (sim_random(2))
		*word ^= UINT64_C(1) << sim_random(64);
	else
		*word = sim_random(2) ? noise : rs_now() + noise;
}

ASKER_TEST(segment, random_damage_while_in_use_costs_only_queries, 100)
{
	struct rs_path_segment *segment = asker->store.segment;
	uint64_t start;

	asker_resolve(asker, FEW);
	for (int i = 0; i < 20; i++)
		damage(segment, sizeof(*segment));
	for (size_t slot = 0; slot < asker->store.slot_count; slot++)
		if (segment->slots[slot][0] && sim_random(2))
			damage((void *)segment->slots[slot],
			       sizeof(segment->slots[slot]));
	start = rs_now();
	asker_resolve(asker, sim_random(2) ? FEW : SIM_HOSTS);
	cr_assert_lt(rs_now() - start, 3000 * RS_MSEC);
}
