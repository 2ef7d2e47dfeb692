/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Keys, expiry and bounds of the cache, and segments that are not sound. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/resource.h>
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

static bool folder_is_full, calls_are_interrupted;

/* Every other time. */
static bool is_interrupted(void)
{
	static unsigned int calls;

	if (!calls_are_interrupted || calls++ % 2)
		return false;
	errno = EINTR;
	return true;
}

ssize_t __real_pread(int fd, void *buf, size_t len, off_t offset);
ssize_t __real_pwrite(int fd, const void *buf, size_t len, off_t offset);

ssize_t __wrap_pread(int fd, void *buf, size_t len, off_t offset)
{
	return is_interrupted() ? -1 : __real_pread(fd, buf, len, offset);
}

ssize_t __wrap_pwrite(int fd, const void *buf, size_t len, off_t offset)
{
	if (folder_is_full) {
		errno = ENOSPC;
		return -1;
	}
	return is_interrupted() ? -1 : __real_pwrite(fd, buf, len, offset);
}

ASKER_TEST(cache, every_part_of_the_key_counts, 1)
{
	struct rs_path_entry entry = entry_to(2), found;
	struct rs_path_key others[] = { entry.key, entry.key, entry.key,
					entry.key, entry.key };

	others[0].sgid = sim_host_gid(3);
	others[1].dgid.global.subnet_prefix++;
	others[2].pkey = 2;
	others[3].tos = 32;
	others[4].service = 2049;
	rs_path_cache_put(&asker->cache, &entry);
	for (size_t i = 0; i < BED_COUNT(others); i++) {
		cr_assert(
			!rs_path_cache_find(&asker->cache, &others[i], &found));
		entry.key = others[i];
		rs_path_cache_put(&asker->cache, &entry);
		cr_assert(
			rs_path_cache_find(&asker->cache, &others[i], &found));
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

ASKER_TEST(cache, records_expire_across_the_last_quarter_of_the_lifetime, 1)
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

ASKER_TEST(cache, an_answer_from_before_a_flush_is_not_kept, 1)
{
	sim_subnet()->delay = 50 * RS_MSEC;
	asker_ask(asker, 1);
	asker_step(asker);
	rs_path_cache_flush(&asker->cache, 0);
	asker_await(asker, 1);
	cr_assert(!is_cached(asker, 1));
}

ASKER_TEST(cache, a_full_one_makes_room_for_the_newest, 1)
{
	struct rs_path_entry entry = entry_to(2), found;
	struct rs_path_cache small;
	size_t kept = 0;

	BED_MUST(rs_path_cache_create(&small, 64, LIFETIME));
	for (entry.key.service = 0; entry.key.service < 1000;
	     entry.key.service++) {
		sim_advance(1);
		entry.born = rs_now();
		rs_path_cache_put(&small, &entry);
		kept += rs_path_cache_find(&small, &entry.key, &found);
	}
	cr_assert_eq(kept, 1000);
	rs_path_cache_close(&small);
}

static const char *name_of(const struct asker *asker)
{
	static char name[PATH_MAX];

	BED_MUST(
		rs_path_cache_name(name, sizeof(name), folder(), &asker->port));
	return name;
}

static int share(const struct rs_sa_port *port)
{
	struct rs_path_cache cache;
	int err = rs_path_cache_share(&cache, folder(), port, LIFETIME);

	if (!err)
		rs_path_cache_close(&cache);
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
	struct rs_path_segment *segment = asker->cache.segment;

	segment->slot_count *= 2;
	rs_segment_sync(segment);
	cr_assert_eq(share(&asker->port), -EBADMSG);
	segment->version++;
	rs_segment_sync(segment);
	cr_assert_eq(share(&asker->port), -EPROTONOSUPPORT);
	segment->magic++;
	rs_segment_sync(segment);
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
	static uint64_t slots[RS_SHARED_PATH_SLOTS][RS_PATH_SLOT_WORDS];
	struct rs_path_segment *segment = asker->cache.segment;
	uint64_t start;

	asker_resolve(asker, FEW);
	for (int i = 0; i < 20; i++)
		damage(segment, sizeof(segment->last_read));
	rs_segment_sync(segment);
	rs_segment_read(segment, 0, RS_SHARED_PATH_SLOTS, slots);
	for (size_t i = 0; i < RS_SHARED_PATH_SLOTS; i++) {
		if (slots[i][0] && sim_random(2)) {
			damage(slots[i], sizeof(slots[i]));
			rs_segment_write(segment, i, slots[i]);
		}
	}
	start = rs_now();
	asker_resolve(asker, sim_random(2) ? FEW : SIM_HOSTS);
	cr_assert_lt(rs_now() - start, 3000 * RS_MSEC);
}

static void cut(const struct asker *asker)
{
	static const uint64_t spans[] = { 1, 400, 4 * MIB };
	off_t from = (off_t)sim_random(spans[sim_random(BED_COUNT(spans))]);
	int fd = open(name_of(asker), O_RDWR);

	if (sim_random(2))
		cr_assert(!ftruncate(fd, from));
	else
		cr_assert(!fallocate(fd,
				     FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
				     from, 1 + (off_t)sim_random(4 * MIB)));
	close(fd);
}

ASKER_TEST(segment, its_users_outlive_truncation_and_holes, 20)
{
	unsigned int count = sim_random(2) ? FEW : SIM_HOSTS;
	struct asker *other = asker_open();

	sim_subnet()->delay = 5 * RS_MSEC;
	asker_ask(asker, count);
	cut(asker);
	asker_ask(other, count);
	for (int step = 0; step < 40; step++) {
		asker_step(step % 2 ? asker : other);
		if (!sim_random(4))
			cut(asker);
	}
	asker_await(asker, count);
	asker_await(other, count);

	/* They still share. */
	cr_assert(!truncate(name_of(asker), 0));
	asker_resolve(asker, 2);
	cr_assert(is_cached(other, 2));
	asker_close(other);
}

ASKER_TEST(segment, its_users_keep_their_own_records_once_it_is_full, 1)
{
	cr_assert(!truncate(name_of(asker), 0));
	folder_is_full = true;
	asker_resolve(asker, SIM_HOSTS);
	cr_assert_eq(count_cached(asker), SIM_HOSTS);
	cr_assert_eq(sim_subnet()->tables, 1);

	folder_empty();
	cr_assert_eq(share(&asker->port), -ENOSPC);
	folder_is_full = false;
}

ASKER_TEST(segment, one_beyond_the_limit_on_files_is_ignored, 1)
{
	struct rlimit usual, small;

	cr_assert(!getrlimit(RLIMIT_FSIZE, &usual));
	small = (struct rlimit){ MIB, usual.rlim_max };
	folder_empty();
	cr_assert(!setrlimit(RLIMIT_FSIZE, &small));
	cr_expect_eq(share(&asker->port), -EFBIG);
	cr_assert(!setrlimit(RLIMIT_FSIZE, &usual));
}

ASKER_TEST(segment, a_signal_does_not_end_the_sharing, 1)
{
	struct asker *first, *second;

	folder_empty();
	calls_are_interrupted = true;
	first = asker_open();
	second = asker_open();
	asker_resolve(first, FEW);
	cr_assert_eq(count_cached(second), FEW);
	calls_are_interrupted = false;
	asker_close(second);
	asker_close(first);
}
