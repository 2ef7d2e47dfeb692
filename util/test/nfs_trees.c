/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* cp -r, mkdir and rm. */
#include <fcntl.h>
#include <stdarg.h>
#include <unistd.h>

#include "test/nfs_client.h"

#define HOLE (256 * KIB)
#define ODD_NAME "-a b%20\n\\\xff?"

SUITE(nfs_trees, set_up_nfs);

static const struct timespec long_ago[] = { { 1000, 1 }, { 2000, 2 } };

/* The list ends with NULL. */
static int run_on(int (*command)(struct nfs *nfs, const struct nfs_job *job),
		  const char *source, ...)
{
	const char *sources[8];
	va_list more;

	va_start(more, source);
	for (nfs_job.source_count = 0; source;
	     source = va_arg(more, const char *))
		sources[nfs_job.source_count++] = source;
	va_end(more);
	nfs_job.sources = sources;

	return run_nfs(command);
}

static int put_tree(const char *source, const char *target)
{
	nfs_job.is_recursive = true;
	nfs_job.remote = target;
	return run_on(nfs_put_all, source, NULL);
}

static int get_tree(const char *source, const char *target)
{
	nfs_job.is_recursive = true;
	nfs_job.local = target;
	return run_on(nfs_get_all, source, NULL);
}

static struct stat status_at(const char *path)
{
	struct stat status;

	cr_assert(!lstat(path, &status), "%s is missing", path);
	return status;
}

static bool links_to(const char *path, const char *text)
{
	char found[PATH_MAX] = "";

	return readlink(path, found, sizeof(found) - 1) > 0 &&
	       !strcmp(found, text);
}

static const char *long_text(void)
{
	static char text[PATH_MAX];

	return memset(text, 'x', sizeof(text) - 1);
}

static void make_tree(void)
{
	char path[32];

	cr_assert(!mkdir("tree", 0755) && !mkdir("tree/a", 0711) &&
		  !mkdir("tree/a/empty", 0700));
	for (int i = 0; i < 20; i++) {
		snprintf(path, sizeof(path), "tree/a/%d", i);
		write_file(path, sample(MIB) + i, (size_t)i * 3001);
	}
	write_file("tree/" ODD_NAME, "odd", 3);
	cr_assert(!link("tree/a/7", "tree/seven") &&
		  !symlink("../nowhere", "tree/link") &&
		  !symlink(long_text(), "tree/long"));
	cr_assert(!chmod("tree/a/3", 04750) && !chmod("tree/a/empty", 0500));
	cr_assert(!utimensat(AT_FDCWD, "tree/a/3", long_ago, 0) &&
		  !utimensat(AT_FDCWD, "tree/a", long_ago, 0) &&
		  !utimensat(AT_FDCWD, "tree/link", long_ago,
			     AT_SYMLINK_NOFOLLOW));
}

static void check_tree_is_back(void)
{
	static const char *const dated[] = { "back/a/3", "back/a",
					     "back/link" };
	char path[32];

	for (int i = 0; i < 20; i++) {
		snprintf(path, sizeof(path), "back/a/%d", i);
		cr_assert(file_holds(path, sample(MIB) + i, (size_t)i * 3001));
	}
	cr_assert(file_holds("back/" ODD_NAME, "odd", 3));
	cr_assert(links_to("back/link", "../nowhere") &&
		  links_to("back/long", long_text()));
	cr_assert_eq(status_at("back/seven").st_ino,
		     status_at("back/a/7").st_ino);
	cr_assert_eq(status_at("back/a/3").st_mode, S_IFREG | 04750);
	cr_assert_eq(status_at("back/a/empty").st_mode, S_IFDIR | 0500);
	for (size_t i = 0; i < ARRAY_SIZE(dated); i++) {
		const struct timespec mtime = status_at(dated[i]).st_mtim;

		cr_assert(mtime.tv_sec == 2000 && mtime.tv_nsec == 2, "%s",
			  dated[i]);
	}
	cr_assert(!nfsd_draft() && !nfsd.open_files);
}

/* The link's text is too long to go inline, and the read has the only key. */
static int link_behind_read(struct nfs *nfs, const struct nfs_job *job)
{
	char bytes[100];
	struct rdmastor *file;
	struct place place;

	cr_assert(!rdmastor_nfs_walk(nfs, REMOTE, true, &place) &&
		  !rdmastor_nfs_open(nfs, &place.node, O_RDONLY, &file));
	pool.limit = 1;
	/* From the read's reply on, the link has the only slot. */
	nfsd.wanted_slots = 1;
	rdmastor_submit(file,
			&(struct rdmastor_request){ .buffer = bytes,
						    .length = sizeof(bytes) },
			1);
	cr_assert_eq(nfs->ops->symlink(
			     nfs, (struct nfs_name){ &place.folder, "link" },
			     long_text(), &place.node),
		     0, "%s", rdmastor_error());
	rdmastor_close(file);
	return 0;
}

TestVersions(nfs_trees, a_long_call_waits_for_a_key)
{
	nfsd_add(REMOTE, NFS_FILE, sample(100), 100);
	assert_works(run_nfs(link_behind_read));
	cr_assert(nfsd_holds(EXPORT "/link", long_text(), PATH_MAX - 1));
}

TestVersions(nfs_trees, a_tree_comes_back_the_same_also_over_an_old_copy)
{
	make_tree();
	nfs_job.preserves = true;
	nfs_job.json = stdout;
	assert_works(put_tree("tree/", EXPORT "/copy/"));
	cr_assert(strstr(output(), "\"files\": 24 "));
	assert_works(get_tree(EXPORT "/copy", "back"));
	check_tree_is_back();

	write_file("back/a/5", "changed", 7);
	nfsd_add(EXPORT "/copy/link", NFS_SYMLINK, "other", 5);
	nfsd.lists_barely = true;
	assert_works(put_tree("tree/.", EXPORT "/copy"));
	assert_works(get_tree(EXPORT "/copy/.", "back"));
	check_tree_is_back();
	cr_assert_eq(wire.seen[CONNECT], 4);
}

TestVersions(nfs_trees, a_tree_outlasts_a_mishap_at_each_call_that_makes_it)
{
	static const unsigned int calls[] = { NFS_MKDIR,  NFS_SYMLINK_CALL,
					      NFS_LINK,	  NFS_CREATE,
					      NFS_RENAME, NFS_SETATTR };

	make_tree();
	for (size_t i = 0; i < 2 * ARRAY_SIZE(calls); i++) {
		reset_nfs(i);
		nfs_job.preserves = true;
		script(calls[i / 2], 1, 1, LOSE_REPLY);
		/* The restart takes the reply from NFS 4's cache. */
		if (i % 2)
			script(calls[i / 2], 2, 2, RESTART);
		assert_works(put_tree("tree", EXPORT "/copy"));
		assert_works(get_tree(EXPORT "/copy/.", "back"));
		check_tree_is_back();
	}
}

TestVersions(nfs_trees, without_p_a_copy_is_new_and_ours)
{
	make_tree();
	nfs_job.umask = 027;
	assert_works(put_tree("tree", EXPORT));
	cr_assert_eq(nfsd_find(EXPORT "/tree/a/3")->mode, 0750);
	cr_assert_eq(nfsd_find(EXPORT "/tree/a")->mode, 0710);
	cr_assert_eq(nfsd_find(EXPORT "/tree/a/empty")->mode, 0500);
	cr_assert_neq(nfsd_find(EXPORT "/tree/seven"),
		      nfsd_find(EXPORT "/tree/a/7"));
	assert_works(get_tree(EXPORT "/tree", "back"));
	cr_assert_eq(status_at("back/a/empty").st_mode, S_IFDIR | 0500);
}

Test(nfs_trees, a_file_whose_owner_cannot_be_kept_loses_its_set_id_bits)
{
	struct node *node;

	served_versions = NFS_V4_1;
	reset_nfs(1);
	nfs_job.preserves = true;
	node = nfsd_add(REMOTE, NFS_FILE, "", 0);
	node->mode = 06755;
	node->uid = NFS_UNKNOWN_ID;
	assert_works(run_nfs(nfs_get));
	cr_assert_eq(status_at(LOCAL).st_mode, S_IFREG | 0755);

	node->mode = 0644;
	cr_assert(!chmod(LOCAL, 06755));
	script(NFS_SETATTR, 2, 2, NFS_PERM);
	assert_works(run_nfs(nfs_put));
	cr_assert_eq(node->mode, 0755);
}

Test(nfs_trees, keeps_holes_both_ways_in_new_files_and_in_old)
{
	static char bytes[3 * HOLE + 4 * KIB];
	int fd = open("sparse", O_WRONLY | O_CREAT, 0644);

	memcpy(bytes + HOLE, sample(4 * KIB), 4 * KIB);
	cr_assert(pwrite(fd, bytes + HOLE, 4 * KIB, HOLE) == 4 * KIB &&
		  !ftruncate(fd, sizeof(bytes)) && !close(fd));
	for (served_versions = NFS_V3; served_versions <= NFS_V4_2;
	     served_versions *= 2) {
		reset_nfs(1);
		unlink(LOCAL);
		for (size_t round = 1; round <= 2; round++) {
			nfs_job.local = "sparse";
			assert_works(run_nfs(nfs_put));
			cr_assert(nfsd_holds(REMOTE, bytes, sizeof(bytes)));
			cr_assert_lt(nfsd.bytes_written, HOLE);

			nfsd_find(REMOTE)->is_sparse = true;
			nfs_job.local = LOCAL;
			assert_works(run_nfs(nfs_get));
			cr_assert(file_holds(LOCAL, bytes, sizeof(bytes)));
			cr_assert_lt(status_at(LOCAL).st_blocks * 512, HOLE);
			cr_assert_eq(nfsd.bytes_read < HOLE,
				     served_versions == NFS_V4_2);

			write_file(LOCAL, sample(MIB), MIB);
			nfsd_add(REMOTE, NFS_FILE, sample(MIB), MIB);
		}
	}
}

TestVersions(nfs_trees, no_name_from_the_server_leads_outside_the_target)
{
	static const char *const names[] = { "../escaped", "/escaped", "a/b",
					     "" };
	struct node *node;

	cr_assert(!mkdir("outside", 0700));
	write_file("outside/file", "safe", 4);
	nfsd_add(EXPORT "/evil", NFS_DIRECTORY, "", 0);
	node = nfsd_add(EXPORT "/evil/x", NFS_FILE, "evil", 4);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		node->listed_as = names[i];
		assert_fails(get_tree(EXPORT "/evil", "got"),
			     "impossible name");
	}
	node->listed_as = "..";
	assert_works(get_tree(EXPORT "/evil/.", "got"));

	/* Links that an earlier copy has made, and then a file and a folder. */
	nfsd_add(EXPORT "/evil/x", NFS_SYMLINK, "../outside/file", 15);
	nfsd_add(EXPORT "/evil/y", NFS_SYMLINK, "../outside", 10);
	assert_works(get_tree(EXPORT "/evil/.", "got"));
	nfsd_add(EXPORT "/evil/x", NFS_FILE, "evil", 4);
	nfsd_add(EXPORT "/evil/y", NFS_DIRECTORY, "", 0);
	nfsd_add(EXPORT "/evil/y/file", NFS_FILE, "evil", 4);
	assert_fails(get_tree(EXPORT "/evil/.", "got"), "first of 2 failures");
	cr_assert(file_holds("outside/file", "safe", 4));
	cr_assert(access("escaped", F_OK) && errno == ENOENT);
}

TestVersions(nfs_trees, a_failure_spares_the_rest_unless_the_server_is_gone)
{
	make_tree();
	cr_assert(!mkfifo("tree/fifo", 0600));
	assert_fails(put_tree("tree", EXPORT "/one"),
		     "tree/fifo: it is not a regular file");
	cr_assert(nfsd_find(EXPORT "/one/seven") && !unlink("tree/fifo"));

	script(NFS_WRITE, wire.seen[NFS_WRITE] + 3, ALWAYS, RESTART);
	script(CONNECT, 3, ALWAYS, FI_ECONNREFUSED);
	assert_fails(put_tree("tree", EXPORT "/two"), "the rest was left");
	cr_assert_lt(now(), 10 * TIMEOUT);
}

TestVersions(nfs_trees, an_interrupt_leaves_only_whole_files)
{
	make_tree();
	script(NFS_WRITE, 9, 9, INTERRUPT);
	assert_fails(put_tree("tree", EXPORT "/copy"), "interrupted");
	cr_assert(!nfsd_draft() && !nfsd_find(EXPORT "/copy/seven"));
}

TestVersions(nfs_trees, several_sources_go_into_a_folder)
{
	cr_assert(!mkdir("in", 0700) && !mkdir("out", 0700));
	write_file("one", "1", 1);
	write_file("in/one", "other", 5);
	cr_assert(!symlink("in/one", "two"));
	nfs_job.remote = EXPORT "/missing";
	assert_fails(run_on(nfs_put_all, "one", "two", NULL), "copy into");
	nfs_job.remote = EXPORT;
	assert_fails(run_on(nfs_put_all, "in", "one", "two", NULL),
		     "-r copies it");
	assert_fails(run_on(nfs_put_all, "one", "in/one", NULL), "same name");
	cr_assert(nfsd_holds(EXPORT "/one", "1", 1) &&
		  nfsd_holds(EXPORT "/two", "other", 5));
	nfs_job.local = "out";
	assert_works(run_on(nfs_get_all, EXPORT "/one", EXPORT "/two", NULL));
	cr_assert(file_holds("out/one", "1", 1) &&
		  file_holds("out/two", "other", 5));
}

TestVersions(nfs_trees, the_later_of_two_overlapping_folders_wins)
{
	cr_assert(!mkdir("base", 0700) && !mkdir("overlay", 0700));
	write_file("base/file", sample(MIB), MIB);
	write_file("overlay/file", sample(MIB) + 1, MIB / 2);
	nfs_job.remote = EXPORT;
	nfs_job.is_recursive = true;
	for (int round = 0; round < 2; round++) {
		assert_works(run_on(nfs_put_all, "base/.", "overlay/.", NULL));
		cr_assert(nfsd_holds(REMOTE, sample(MIB) + 1, MIB / 2));
	}
}

TestVersions(nfs_trees, folders_of_one_name_are_merged)
{
	cr_assert(!mkdir("d", 0700) && !mkdir("in", 0700) &&
		  !mkdir("in/d", 0700) && !mkdir("out", 0700));
	write_file("d/one", "1", 1);
	write_file("in/d/two", "2", 1);
	nfs_job.remote = EXPORT;
	nfs_job.is_recursive = true;
	assert_works(run_on(nfs_put_all, "d", "in/d", "in", NULL));
	cr_assert(nfsd_holds(EXPORT "/d/one", "1", 1) &&
		  nfsd_holds(EXPORT "/d/two", "2", 1));
	nfs_job.local = "out";
	assert_works(run_on(nfs_get_all, EXPORT "/in/d", EXPORT "/d", NULL));
	cr_assert(file_holds("out/d/one", "1", 1));
}

TestVersions(nfs_trees, a_link_in_the_way_of_a_file_is_named)
{
	cr_assert(!mkdir("tree", 0700) && !symlink("a", "tree/link"));
	write_file("tree/file", "", 0);
	nfsd_add(REMOTE, NFS_SYMLINK, "a", 1);
	nfsd_add(EXPORT "/link", NFS_FILE, "", 0);
	assert_fails(get_tree(EXPORT "/link", "tree"), "a symbolic link");
	assert_fails(put_tree("tree/file", EXPORT), "a symbolic link");
}

TestVersions(nfs_trees, names_that_have_parted_part_in_the_copy_too)
{
	cr_assert(!mkdir("tree", 0700));
	write_file("tree/a", "same", 4);
	cr_assert(!link("tree/a", "tree/b"));
	nfs_job.preserves = true;
	for (int round = 0; round < 2; round++) {
		assert_works(put_tree("tree/.", EXPORT "/copy"));
		assert_works(get_tree(EXPORT "/copy/.", "back"));
		write_file("tree/b", "other", 5);
	}
	cr_assert(file_holds("back/a", "same", 4) &&
		  file_holds("back/b", "other", 5));
}

static void replace_after_listing(void)
{
	if (wire.operation == NFS_READ && wire.seen[NFS_READ] == 1) {
		nfsd_find(REMOTE)->size = 1;
		nfsd_add(REMOTE, NFS_FILE, "new", 3);
	}
}

TestVersions(nfs_trees, a_file_that_has_changed_since_its_listing_is_copied)
{
	nfsd_add(REMOTE, NFS_FILE, "old one", 7);
	nfsd.prepare = replace_after_listing;
	assert_works(get_tree(EXPORT, "back"));
	cr_assert(file_holds("back/file", "new", 3));
}

TestVersions(nfs_trees, a_file_arrives_even_if_its_attributes_cannot)
{
	write_file(LOCAL, "text", 4);
	nfs_job.preserves = true;
	script(NFS_SETATTR, 1, 3, NFS_PERM);
	assert_fails(run_nfs(nfs_put), "cannot set the attributes");
	cr_assert(nfsd_holds(REMOTE, "text", 4));
	nfsd_find(REMOTE)->uid = geteuid() + 1;
	wire.seen[NFS_SETATTR] = 3;
	nfs_job.is_root = true;
	script(NFS_SETATTR, wire.seen[NFS_SETATTR] + 2,
	       wire.seen[NFS_SETATTR] + 2, NFS_PERM);
	assert_fails(run_nfs(nfs_put), "cannot set the owner");
	cr_assert(nfsd_find(REMOTE)->mode == 0644 && !nfsd_draft());
}

/* As if the source were the target itself, on the server or on a mount. */
static void empty_the_source(void)
{
	if (wire.operation == NFS_SETATTR && wire.seen[NFS_SETATTR] == 2)
		cr_assert(!truncate(LOCAL, 0));
}

TestVersions(nfs_trees, a_sparse_overwrite_comes_from_the_draft)
{
	static char bytes[5 * HOLE];
	int fd = open(LOCAL, O_WRONLY | O_CREAT, 0644);

	for (size_t at = 0; at < 4 * HOLE; at += HOLE) {
		memcpy(bytes + at, sample(MIB) + at, 40000);
		cr_assert_eq(pwrite(fd, bytes + at, 40000, (off_t)at), 40000);
	}
	cr_assert(!ftruncate(fd, sizeof(bytes)) && !close(fd));
	nfsd_add(REMOTE, NFS_FILE, sample(MIB), MIB);
	nfsd.prepare = empty_the_source;
	script(NFS_COMMIT, 1, 1, FORGET);
	script(NFS_COMMIT, 3, 3, FORGET);
	assert_works(run_nfs(nfs_put));
	cr_assert(nfsd_holds(REMOTE, bytes, sizeof(bytes)));
	cr_assert_lt(nfsd.bytes_written, 4 * HOLE);
}

TestVersions(nfs_trees, makes_folders)
{
	assert_fails(run_on(nfs_make_folders, EXPORT "/a/b", NULL), "No such");
	assert_works(
		run_on(nfs_make_folders, EXPORT "/a", EXPORT "/a/b/", NULL));
	cr_assert_eq(nfsd_find(EXPORT "/a/b")->mode, 0755);
	assert_fails(run_on(nfs_make_folders, EXPORT "/a", NULL), "exists");
	script(NFS_MKDIR, wire.seen[NFS_MKDIR] + 1, wire.seen[NFS_MKDIR] + 1,
	       NFS_EXIST);
	assert_fails(run_on(nfs_make_folders, EXPORT "/lock", NULL), "exists");
	script(NFS_MKDIR, wire.seen[NFS_MKDIR] + 1, wire.seen[NFS_MKDIR] + 1,
	       LOSE_REPLY);
	assert_works(run_on(nfs_make_folders, EXPORT "/lock", NULL));
	nfs_job.makes_parents = true;
	assert_works(run_on(nfs_make_folders, EXPORT "/a", EXPORT "/a/c//d/./e",
			    NULL));
	cr_assert(nfsd_find(EXPORT "/a/c/d/e"));
	nfsd_add(REMOTE, NFS_FILE, "", 0);
	assert_fails(run_on(nfs_make_folders, REMOTE, NULL), "exists");
	assert_fails(run_on(nfs_make_folders, REMOTE "/a", NULL), "Not a dir");
}

TestVersions(nfs_trees, removes_what_is_named_and_follows_no_link)
{
	make_tree();
	assert_works(put_tree("tree", EXPORT));
	nfsd_add(EXPORT "/kept", NFS_DIRECTORY, "", 0);
	nfsd_add(EXPORT "/kept/file", NFS_FILE, "", 0);
	nfsd_add(EXPORT "/link", NFS_SYMLINK, "kept", 4);
	nfsd_add(EXPORT "/tree/a/up", NFS_SYMLINK, "../../kept", 10);

	assert_fails(run_on(nfs_remove_all, EXPORT, NULL), "an export");
	assert_fails(run_on(nfs_remove_all, EXPORT "/kept/.", NULL),
		     "ends with");
	assert_fails(run_on(nfs_remove_all, EXPORT "/link/", NULL),
		     "Not a dir");
	assert_fails(run_on(nfs_remove_all, EXPORT "/none", NULL), "No such");
	nfsd_find(EXPORT "/kept")->is_mount_point = true;
	assert_fails(run_on(nfs_remove_all, EXPORT "/kept", NULL),
		     "mount point");
	nfs_job.is_recursive = false;
	assert_fails(run_on(nfs_remove_all, EXPORT "/tree", NULL),
		     "-r removes");

	nfs_job.is_recursive = true;
	assert_works(put_tree("tree", EXPORT "/two"));
	assert_works(run_on(nfs_remove_all, EXPORT "/two/a", EXPORT "/two/link",
			    EXPORT "/two", NULL));

	nfs_job.is_forced = true;
	script(NFS_REMOVE, wire.seen[NFS_REMOVE] + 3, wire.seen[NFS_REMOVE] + 3,
	       LOSE_REPLY);
	assert_works(run_on(nfs_remove_all, EXPORT "/tree/", EXPORT "/link",
			    EXPORT "/none/at/all", NULL));
	cr_assert(!nfsd_find(EXPORT "/tree") && !nfsd_find(EXPORT "/link"));
	cr_assert(nfsd_find(EXPORT "/kept/file"));
}
