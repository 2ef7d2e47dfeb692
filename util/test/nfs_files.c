/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Paths, listings, and what a failed copy leaves behind. */
#include <signal.h>

#include "nfs/walk.h"
#include "test/nfs_client.h"

#define NFS_NOSPC 28

SUITE(nfs_files, set_up_nfs);

static void add_link(const char *path, const char *text)
{
	nfsd_add(path, NFS_SYMLINK, text, strlen(text));
}

Test(nfs_files, removes_the_draft_whichever_call_is_refused)
{
	/* The first LOOKUP is the target's, and the second the draft's. */
	static const unsigned int calls[][2] = {
		{ NFS_CREATE, 1 }, { NFS_LOOKUP, 2 }, { NFS_FSINFO, 1 },
		{ NFS_WRITE, 3 },  { NFS_COMMIT, 1 }, { NFS_RENAME, 1 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		reset_nfs(i);
		script(calls[i][0], calls[i][1], calls[i][1], NFS_NOSPC);
		assert_fails(put(100000), "No space left");
		cr_assert(!nfsd_has_draft(), "after procedure %u", calls[i][0]);
	}
}

Test(nfs_files, an_interrupted_upload_publishes_nothing)
{
	script(NFS_SETATTR, 1, 1, INTERRUPT);
	assert_fails(put(100000), "interrupted");
	cr_assert(!nfsd_has_draft() && !wire.seen[NFS_RENAME]);
}

Test(nfs_files, an_interrupted_download_publishes_nothing)
{
	/* The last call of all. */
	script(NFS_GETATTR, 2, 2, INTERRUPT);
	assert_fails(get(100000), "interrupted");
}

Test(nfs_files, an_interrupt_that_was_ignored_stays_so)
{
	cr_assert(signal(SIGINT, SIG_IGN) != SIG_ERR);
	catch_signals();
	script(NFS_SETATTR, 1, 1, INTERRUPT);
	assert_works(put(100000));
	cr_assert_eq(wire.seen[NFS_SETATTR], 1);
}

Test(nfs_files, a_download_fails_if_the_disk_has_lost_it)
{
	fsync_error = EROFS;
	assert_fails(get(100), "Read-only file system");
	fsync_error = EIO;
	assert_fails(get(100), "Input/output error");
	/* As from a pipe. */
	fsync_error = EINVAL;
	assert_works(get(100));
}

Test(nfs_files, respects_and_keeps_the_mode_of_the_old_file)
{
	struct node *old = nfsd_add(REMOTE, NFS_FILE, "", 0);

	write_file(LOCAL, "new", 3);
	old->mode = 0444;
	assert_fails(run_nfs(nfs_put), "Permission denied");
	old->mode = 0751;
	assert_works(run_nfs(nfs_put));
	cr_assert_eq(old[1].mode, 0751);
}

Test(nfs_files, follows_symbolic_links_but_not_for_ever)
{
	nfsd_add(EXPORT "/folder", NFS_DIRECTORY, "", 0);
	add_link(EXPORT "/folder/up", "../absolute");
	add_link(EXPORT "/absolute", REMOTE);
	add_link(EXPORT "/loop", "loop");
	nfs_job.remote = EXPORT "//folder/./up";
	assert_works(get(100));
	assert_works(put(200));
	nfs_job.remote = EXPORT "/loop";
	assert_fails(get(100), "Too many levels");
	nfs_job.remote = REMOTE "/";
	assert_fails(get(100), "Not a directory");
}

Test(nfs_files, an_empty_link_leads_nowhere)
{
	add_link(EXPORT "/empty", "");
	nfs_job.remote = EXPORT "/empty/file";
	assert_fails(put(100), "No such file");
}

static int walk_to_export(struct nfs *nfs, const struct nfs_job *job)
{
	struct place place;
	int err = walk(nfs, EXPORT "/top", &place);

	cr_assert_str_eq(place.path, EXPORT);
	cr_assert_eq(place.folder.len, 0);
	return err;
}

Test(nfs_files, keeps_no_folder_from_before_a_link)
{
	add_link(EXPORT "/top", EXPORT);
	assert_works(run_nfs(walk_to_export));
}

Test(nfs_files, lists_across_replies_but_not_in_circles)
{
	char path[] = EXPORT "/?";

	for (const char *name = "gc.eadbf"; *name; name++) {
		path[sizeof(path) - 2] = *name;
		nfsd_add(path, NFS_FILE, "", 0);
	}
	nfs_job.remote = EXPORT;
	assert_works(run_nfs(nfs_ls));
	cr_assert(!strcmp(output(), "a\nb\nc\nd\ne\nf\ng\n"));
	nfsd.lists_in_circles = true;
	assert_fails(run_nfs(nfs_ls), "in circles");
	cr_assert(!*output());
}

static void set_up_deaf_to_interrupts(void)
{
	cr_assert(signal(SIGINT, SIG_IGN) != SIG_ERR);
	set_up_nfs();
}

SUITE(background_job, set_up_deaf_to_interrupts);

Test(background_job, the_bed_still_interrupts)
{
	script(NFS_SETATTR, 1, 1, INTERRUPT);
	assert_fails(put(100000), "interrupted");
}
