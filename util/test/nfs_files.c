/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Paths, listings, and what a failed copy leaves behind. */
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "nfs/remote.h"
#include "test/nfs_client.h"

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
		assert_fails(put_new(100000), "No space left");
		cr_assert(!nfsd_draft(), "after procedure %u", calls[i][0]);
	}
}

TestVersions(nfs_files, an_interrupted_upload_publishes_nothing)
{
	script(NFS_COMMIT, 1, 1, INTERRUPT);
	assert_fails(put(100000), "interrupted");
	cr_assert(!nfsd_draft() && !wire.seen[NFS_RENAME]);
}

TestVersions(nfs_files, an_interrupted_download_publishes_nothing)
{
	/* The last call of all. */
	script(NFS_GETATTR, 2, 2, INTERRUPT);
	assert_fails(get(100000), "interrupted");
}

Test(nfs_files, an_interrupt_that_was_ignored_stays_so)
{
	cr_assert(signal(SIGINT, SIG_IGN) != SIG_ERR);
	catch_signals();
	script(NFS_COMMIT, 1, 1, INTERRUPT);
	assert_works(put(100000));
	cr_assert(wire.seen[NFS_COMMIT]);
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

TestVersions(nfs_files, respects_and_keeps_the_mode_of_the_old_file)
{
	struct node *old = nfsd_add(REMOTE, NFS_FILE, "", 0);

	write_file(LOCAL, "new", 3);
	old->mode = 0444;
	assert_fails(run_nfs(nfs_put), "Permission denied");
	old->mode = 0751;
	assert_works(run_nfs(nfs_put));
	cr_assert_eq(nfsd_find(REMOTE)->mode, 0751);
}

static void watch_draft(void)
{
	cr_assert(!nfsd_draft() || nfsd_draft()->mode == 0600);
}

/* Its ACL, extended attributes and other names all belong to the inode. */
TestVersions(nfs_files, an_overwrite_keeps_the_inode)
{
	static const size_t sizes[] = { 100000, 200001, 70000, 0, 5 };
	const struct node *old = nfsd_add(REMOTE, NFS_FILE, "", 0);

	nfsd.prepare = watch_draft;
	write_file("got", "", 0);
	cr_assert(!link("got", "other name"));
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		const char *bytes = sample(MIB) + i;

		write_file(LOCAL, bytes, sizes[i]);
		nfs_job.local = LOCAL;
		assert_works(run_nfs(nfs_put));
		cr_assert(nfsd_holds(REMOTE, bytes, sizes[i]));
		cr_assert(nfsd_find(REMOTE) == old && !nfsd_draft());
		nfs_job.local = "got";
		assert_works(run_nfs(nfs_get));
		cr_assert(file_holds("other name", bytes, sizes[i]));
	}
}

/* The draft takes 7 WRITEs, the file's growth 7, and its old bytes one. */
TestVersions(nfs_files, a_file_that_cannot_grow_stays_as_it_was)
{
	for (unsigned int nth = 8; nth <= 14; nth++) {
		reset_nfs(nth);
		script(NFS_WRITE, nth, nth, NFS_NOSPC);
		assert_fails(put(100000), "No space left");
		cr_assert(!nfsd_draft());
		/* No WRITE was left behind, to land after the truncation. */
		cr_assert_eq(wire.seen[CONNECT], 1);
	}
}

TestVersions(nfs_files, a_failed_overwrite_keeps_the_draft_and_names_it)
{
	script(NFS_WRITE, 15, 15, NFS_NOSPC);
	assert_fails(put(100000), "the whole copy is in " EXPORT "/.rdmastor-");
	reset_nfs(1);
	script(NFS_SETATTR, 1, ALWAYS, NFS_PERM);
	assert_fails(put(5), "the whole copy is in " EXPORT "/.rdmastor-");
}

TestVersions(nfs_files, an_interrupt_waits_for_an_overwrite_to_end)
{
	script(NFS_WRITE, 9, 9, INTERRUPT);
	assert_works(put(100000));
	cr_assert_eq(warnings, 1);
}

static void move_remote_aside(void)
{
	if (wire.operation == NFS_WRITE && wire.seen[NFS_WRITE] == 1)
		memcpy(nfsd_find(REMOTE)->path, REMOTE ".old",
		       sizeof(REMOTE ".old"));
}

static void move_local_aside(void)
{
	if (wire.operation == NFS_READ)
		cr_assert(!rename("folder/file", "folder/file.old"));
}

TestVersions(nfs_files, spares_a_target_that_was_renamed_during_the_copy)
{
	nfsd_add(REMOTE, NFS_FILE, "old", 3);
	write_file(LOCAL, "new", 3);
	nfsd.prepare = move_remote_aside;
	assert_fails(run_nfs(nfs_put), "the whole copy is in " EXPORT);
	cr_assert(nfsd_holds(REMOTE ".old", "old", 3));
	cr_assert(nfsd_holds(nfsd_draft()->path, "new", 3));

	reset_nfs(1);
	nfsd_add(REMOTE, NFS_FILE, "new", 3);
	cr_assert(!mkdir("folder", 0700));
	write_file("folder/file", "old", 3);
	nfs_job.local = "folder";
	nfsd.prepare = move_local_aside;
	cr_assert_eq(run_nfs(nfs_get), -1);
	cr_assert(file_holds("folder/file.old", "old", 3));
	cr_assert(strstr(reason(), "the whole copy is in /"), "%s", reason());
	cr_assert(file_holds(strstr(reason(), " in /") + 4, "new", 3));
}

static void interrupt_rename(void)
{
	if (wire.operation == NFS_RENAME && wire.seen[NFS_RENAME] == 1)
		raise(SIGINT);
}

TestVersions(nfs_files, an_interrupt_waits_for_the_rename)
{
	nfsd.prepare = interrupt_rename;
	script(NFS_RENAME, 1, 1, LOSE_REPLY);
	assert_works(put_new(100));
}

static void forbid_growth(void)
{
	const struct rlimit limit = { 50000, 50000 };

	/* The last call of a download. */
	if (wire.seen[NFS_GETATTR] == 2)
		cr_assert(!setrlimit(RLIMIT_FSIZE, &limit));
}

TestVersions(nfs_files, a_local_file_that_cannot_grow_stays_as_it_was)
{
	nfsd.prepare = forbid_growth;
	assert_fails(get(100000), "File too large");
}

TestVersions(nfs_files, a_failed_local_overwrite_keeps_the_draft_and_names_it)
{
	cr_assert(!mkdir("folder", 0700));
	write_file("folder/file", sample(MIB) + 1, 200000);
	nfsd_add(REMOTE, NFS_FILE, sample(100000), 100000);
	nfs_job.local = "folder";
	nfsd.prepare = forbid_growth;
	cr_assert_eq(run_nfs(nfs_get), -1);
	cr_assert(strstr(reason(), "the whole copy is in /"), "%s", reason());
	cr_assert(file_holds(strstr(reason(), " in /") + 4, sample(100000),
			     100000));
}

TestVersions(nfs_files, a_new_file_is_no_more_open_than_its_folder_wants)
{
	nfsd.denied_mode = S_IRWXO;
	assert_works(put_new(100));
	cr_assert_eq(nfsd_find(REMOTE)->mode, 0640);
}

TestVersions(nfs_files, writes_nothing_to_a_draft_that_is_too_open)
{
	nfsd.added_mode = 0666;
	assert_works(put_new(100));
	cr_assert_eq(nfsd_find(REMOTE)->mode, 0644);

	reset_nfs(1);
	nfsd.added_mode = 0666;
	script(NFS_SETATTR, 1, ALWAYS, NFS_PERM);
	assert_fails(put_new(100), "cannot set the mode");
	assert_fails(put(100), "cannot set the mode");
	cr_assert(!wire.seen[NFS_WRITE] && !nfsd_draft());
	/* As on FAT, where all files have one mode. */
	nfsd.added_mode = 0755;
	assert_works(put_new(100));
}

TestVersions(nfs_files, says_how_much_of_a_failed_download_was_passed_on)
{
	nfsd_add(REMOTE, NFS_FILE, sample(100000), 100000);
	nfs_job.local = "-";
	nfs_job.pace.depth = 1;
	script(NFS_READ, 3, 3, NFS_PERM);
	assert_fails(run_nfs(nfs_get), "32768 bytes were written to standard");
}

static void do_nothing(int number)
{
}

/* Opens the FIFO late, after a hail of signals at its parent. */
static void open_late(int flags)
{
	char bytes[3] = "new";
	int fd;

	if (fork())
		return;
	for (int i = 0; i < 50; i++) {
		kill(getppid(), SIGUSR1);
		usleep(1000);
	}
	alarm(60);
	fd = open("fifo", flags);
	_exit((flags == O_RDONLY ? read(fd, bytes, 3) : write(fd, bytes, 3)) !=
	      3);
}

Test(nfs_files, another_signal_fails_nothing)
{
	const struct sigaction action = { .sa_handler = do_nothing };
	struct sigaction after;

	cr_assert(!sigaction(SIGUSR1, &action, NULL) && !mkfifo("fifo", 0600));
	nfs_job.local = "fifo";
	open_late(O_WRONLY);
	assert_works(run_nfs(nfs_put));
	open_late(O_RDONLY);
	assert_works(run_nfs(nfs_get));
	while (wait(NULL) > 0)
		;
	/* This is for stdio, which does not try again. */
	catch_signals();
	cr_assert(!sigaction(SIGUSR1, NULL, &after));
	cr_assert(after.sa_flags & SA_RESTART);
}

TestVersions(nfs_files, a_new_file_is_no_more_open_than_a_special_source)
{
	cr_assert(!mkfifo("fifo", 0600));
	nfs_job.local = "fifo";
	if (!fork())
		_exit(open("fifo", O_WRONLY) < 0);
	assert_works(run_nfs(nfs_put));
	wait(NULL);
	cr_assert_eq(nfsd_find(REMOTE)->mode, 0600);

	nfs_job.local = "-";
	assert_works(put_new(100));
	cr_assert_eq(nfsd_find(REMOTE)->mode, 0644);
}

static int print_place(struct nfs *nfs, const struct nfs_job *job)
{
	struct place place;
	int err = walk(nfs, job->remote, true, &place);

	if (!err)
		fputs(place.path, stdout);
	return err;
}

TestVersions(nfs_files, resolves_paths_as_the_kernel_does)
{
	static const char *const paths[][2] = {
		{ EXPORT "/l/../w", EXPORT "/p/w" },
		{ EXPORT "/l/./..//../w", EXPORT "/w" },
		{ EXPORT "/l/../../l/..", EXPORT "/p" },
		{ EXPORT "/through", EXPORT "/p/w" },
		{ EXPORT "/l/../../.." EXPORT "/w", EXPORT "/w" },
		{ "/../.." EXPORT "/l/", EXPORT "/p/q" },
		{ EXPORT "/..w", EXPORT "/..w" },
	};
	static const char *const faults[][2] = {
		{ EXPORT "/missing/../w", "No such file" },
		{ EXPORT "/missing/.", "No such file" },
		{ EXPORT "/w/../w", "Not a directory" },
		{ EXPORT "/w/.", "Not a directory" },
		{ EXPORT "/slash", "Not a directory" },
		{ "/unknown/.." EXPORT "/w", "o such " },
	};

	nfsd_add(EXPORT "/p", NFS_DIRECTORY, "", 0);
	nfsd_add(EXPORT "/p/q", NFS_DIRECTORY, "", 0);
	nfsd_add(EXPORT "/w", NFS_FILE, "", 0);
	add_link(EXPORT "/l", "p/q");
	add_link(EXPORT "/through", "l/../w");
	add_link(EXPORT "/slash", "w/");
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		const char *found;

		nfs_job.remote = paths[i][0];
		assert_works(run_nfs(print_place));
		found = output();
		cr_assert_str_eq(found, paths[i][1]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
		nfs_job.remote = faults[i][0];
		assert_fails(run_nfs(print_place), faults[i][1]);
	}
}

TestVersions(nfs_files, follows_no_link_that_a_stranger_left_in_a_public_folder)
{
	add_link(EXPORT "/link", "file");
	nfsd_find(EXPORT "/link")->uid = geteuid() + 1;
	nfs_job.remote = EXPORT "/link";
	assert_works(put(100));
	nfsd_find(EXPORT)->mode = 01777;
	assert_fails(put(100), "Permission denied");
	nfsd_find(EXPORT "/link")->uid = geteuid();
	assert_works(put(100));
}

TestVersions(nfs_files, follows_symbolic_links_but_not_for_ever)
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

TestVersions(nfs_files, an_empty_link_leads_nowhere)
{
	add_link(EXPORT "/empty", "");
	nfs_job.remote = EXPORT "/empty/file";
	assert_fails(put(100), "No such file");
}

static int walk_to_export(struct nfs *nfs, const struct nfs_job *job)
{
	struct place place;
	int err = walk(nfs, EXPORT "/top", true, &place);

	cr_assert_str_eq(place.path, EXPORT);
	cr_assert(place.is_top);
	return err;
}

Test(nfs_files, keeps_no_folder_from_before_a_link)
{
	add_link(EXPORT "/top", EXPORT);
	assert_works(run_nfs(walk_to_export));
}

TestVersions(nfs_files, lists_across_replies_but_not_in_circles)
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

Test(nfs_files, lists_sizes_with_units_as_ls_does)
{
	static const struct {
		size_t size;
		const char *text;
	} sizes[] = {
		{ 0, " 0 " },
		{ 1023, " 1023 " },
		{ KIB, " 1.0K " },
		{ KIB + 1, " 1.1K " },
		{ 10 * KIB - 1, " 10K " },
		{ 10 * KIB + 1, " 11K " },
		{ MIB - 1, " 1.0M " },
		{ 1536 * MIB, " 1.5G " },
		{ INT64_MAX, " 8.0E " },
	};
	struct node *file = nfsd_add(REMOTE, NFS_FILE, "", 0);

	nfs_job.long_list = nfs_job.has_units = true;
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		const char *line;

		file->size = sizes[i].size;
		assert_works(run_nfs(nfs_ls));
		/* Past the mode and the owners. */
		line = output() + strlen("-rw-r-----     0     0");
		cr_assert(strstr(line, sizes[i].text), "%s", line);
	}
}

static void set_up_deaf_to_interrupts(void)
{
	cr_assert(signal(SIGINT, SIG_IGN) != SIG_ERR);
	set_up_nfs();
}

SUITE(background_job, set_up_deaf_to_interrupts);

Test(background_job, the_bed_still_interrupts)
{
	script(NFS_COMMIT, 1, 1, INTERRUPT);
	assert_fails(put(100000), "interrupted");
}
