/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Lost connections, lost writes, and a server that says to try later. */
#include "test/nfs_client.h"

#define SIZE 200001

SUITE(nfs_recovery, set_up_nfs);

TestVersions(nfs_recovery, writes_again_when_the_verifier_changes)
{
	static const struct {
		unsigned int operation, nth;
		int effect;
	} losses[] = { { NFS_WRITE, 5, FORGET },
		       { NFS_WRITE, 5, RESTART },
		       { NFS_COMMIT, 1, FORGET },
		       { NFS_COMMIT, 1, RESTART } };

	for (size_t i = 0; i < 2 * ARRAY_SIZE(losses); i++) {
		reset_nfs(i);
		nfs_job.local = i % 2 ? "-" : LOCAL;
		nfs_job.json = stdout;
		script(losses[i / 2].operation, losses[i / 2].nth,
		       losses[i / 2].nth, losses[i / 2].effect);
		assert_works(put_new(SIZE));
		cr_assert(strstr(output(), "\"rewritten_bytes\": 200001"));
	}
}

static void shrink_pool(void)
{
	if (wire.seen[NFS_READ] == 3)
		pool.limit = 2;
}

/* The fake pool fails the test if a key is used on another link than its own.
 */
TestVersions(nfs_recovery, resends_with_new_keys_as_they_come_free)
{
	wire.can_invalidate = true;
	nfs_job.pace = (struct pace){ 8 * KIB, 16 };
	nfsd.prepare = shrink_pool;
	script(NFS_READ, 3, 3, LOSE_REPLY);
	assert_works(get(SIZE));
	cr_assert_eq(pool.limit, 2);
	cr_assert_geq(pool.invalidations, wire.seen[NFS_READ]);
	pool.limit = 0;
}

TestVersions(nfs_recovery, stops_inviting_invalidation_once_a_link_has_no_keys)
{
	wire.can_invalidate = wire.refuses_link_keys = true;
	assert_works(get(SIZE));
	cr_assert_eq(wire.seen[CONNECT], 2);
}

TestVersions(nfs_recovery, rewrites_a_pipe_only_from_its_last_commit)
{
	nfs_job.local = "-";
	nfs_job.pace.block = MIB;
	script(NFS_COMMIT, 2, 2, FORGET);
	assert_works(put_new(64 * MIB + SIZE));
	cr_assert_eq(nfsd.bytes_written, 64 * MIB + 2 * SIZE);
}

TestVersions(nfs_recovery, gives_up_on_a_server_that_keeps_losing_writes)
{
	script(NFS_COMMIT, 1, ALWAYS, FORGET);
	assert_fails(put(SIZE), "keeps losing");
}

TestVersions(nfs_recovery, survives_a_mishap_at_each_procedure)
{
	static const int effects[] = { LOSE_REQUEST, LOSE_REPLY, RESTART,
				       IGNORE, NFS_JUKEBOX };
	static const unsigned int procedures[] = {
		NFS_GETATTR, NFS_SETATTR, NFS_LOOKUP, NFS_ACCESS, NFS_READ,
		NFS_WRITE,   NFS_CREATE,  NFS_RENAME, NFS_FSINFO, NFS_COMMIT,
	};

	for (size_t i = 0; i < ARRAY_SIZE(effects); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(procedures); j++) {
			reset_nfs(j);
			script(procedures[j], 1, 1, effects[i]);
			assert_works(put(SIZE));
			assert_works(put_new(SIZE));
			assert_works(get(SIZE));
			/* After silence, one more probes the server. */
			cr_assert_eq(wire.seen[CONNECT],
				     3 + (effects[i] < 0) +
					     (effects[i] == IGNORE));
		}
	}
}

Test(nfs_recovery, resends_a_full_window_once_the_server_is_back)
{
	nfs_job.pace = (struct pace){ 512, MAX_DEPTH };
	script(NFS_READ, 10, 10, LOSE_REPLY);
	script(CONNECT, 2, 6, FI_ECONNREFUSED);
	assert_works(get(SIZE));
	cr_assert_eq(wire.seen[CONNECT], 7);
	cr_assert_eq(wire.seen[NFS_READ], howmany(SIZE, 512) + 1);
}

TestVersions(nfs_recovery, gives_up_on_a_server_that_stays_away)
{
	script(NFS_WRITE, 3, 3, RESTART);
	script(CONNECT, 2, ALWAYS, FI_ECONNREFUSED);
	assert_fails(put(SIZE), "no answer from the fake");
	cr_assert_eq(warnings, 1);
	assert_fails(get(SIZE), "cannot reach");
}

TestVersions(nfs_recovery, gives_up_on_a_server_that_always_says_later)
{
	script(NFS_READ, 3, ALWAYS, NFS_JUKEBOX);
	assert_fails(get(SIZE), "try later");
	script(NFS_COMMIT, 1, ALWAYS, NFS_JUKEBOX);
	assert_fails(put(SIZE), "try later");
}

static void lower_inline_limit(void)
{
	if (wire.operation == NFS_WRITE)
		nfsd.inline_limit = 4 * KIB - 1;
}

Test(nfs_recovery, says_so_if_a_call_is_too_long_for_the_new_connection)
{
	nfs_params.map = NFS_MAP_CHUNKS;
	nfs_job.pace.block = MIB;
	nfsd.prepare = lower_inline_limit;
	script(NFS_WRITE, 1, 1, LOSE_REQUEST);
	assert_fails(put(MIB), "longer than the 3072 bytes");
}

static void stall_resent_call(unsigned int procedure)
{
	script(procedure, 1, 1, LOSE_REPLY);
	script(procedure, 2, 2, NFS_JUKEBOX);
}

Test(nfs_recovery, remembers_a_resend_across_jukebox)
{
	stall_resent_call(NFS_CREATE);
	stall_resent_call(NFS_RENAME);
	assert_works(put_new(SIZE));
	cr_assert(wire.seen[NFS_CREATE] == 3 && wire.seen[NFS_RENAME] == 3);
}

static void add_rival(void)
{
	if (wire.operation == NFS_WRITE)
		nfsd_add(REMOTE, NFS_FILE, OLD_TEXT, strlen(OLD_TEXT));
}

TestVersions(nfs_recovery, does_not_take_the_old_file_for_a_renamed_draft)
{
	script(NFS_RENAME, 1, 1, LOSE_REQUEST);
	script(NFS_RENAME, 2, 2, NFS_NOENT);
	write_file(LOCAL, "new", 3);
	nfsd.prepare = add_rival;
	assert_fails(run_nfs(nfs_put), "No such file");
}

TestVersions(nfs_recovery, survives_lost_writes_anywhere_in_an_overwrite)
{
	unsigned int writes;

	assert_works(put(SIZE));
	writes = wire.seen[NFS_WRITE];
	for (unsigned int nth = 1; nth <= writes; nth++) {
		reset_nfs(nth);
		script(NFS_WRITE, nth, nth, nth % 2 ? RESTART : FORGET);
		script(NFS_COMMIT, nth % 5, nth % 5, FORGET);
		assert_works(put(SIZE));
	}
}

TestVersions(nfs_recovery, waits_for_a_slow_call_and_does_not_repeat_it)
{
	script(NFS_COMMIT, 1, ALWAYS, DAWDLE);
	script(NFS_RENAME, 1, ALWAYS, DAWDLE);
	assert_works(put_new(SIZE));
	cr_assert(wire.seen[NFS_COMMIT] == 1 && wire.seen[NFS_RENAME] == 1);
}

/* Linux drops the repeat of a call that it is still carrying out. */
TestVersions(nfs_recovery, gives_a_repeated_call_its_own_time)
{
	script(NFS_RENAME, 1, 1, LOSE_REPLY);
	script(NFS_RENAME, 2, 2, IGNORE);
	script(NFS_RENAME, 3, 3, DAWDLE);
	assert_works(put_new(SIZE));
}

TestVersions(nfs_recovery, says_that_an_unanswered_rename_may_have_worked)
{
	script(NFS_RENAME, 1, ALWAYS, IGNORE);
	assert_fails(put_new(SIZE), REMOTE " may have been made");
}

TestVersions(nfs_recovery, gives_up_in_time_on_a_server_that_falls_silent)
{
	script(NFS_READ, 1, 1, IGNORE);
	script(CONNECT, 2, ALWAYS, FI_ETIMEDOUT);
	assert_fails(get(SIZE), "no answer from the fake for 10 s");
}
