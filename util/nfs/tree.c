/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "nfs/tree.h"

#include <search.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/progress.h"

/* Each may hold a folder's descriptor. */
#define MAX_QUEUED 128
/* Requests in flight for each file, however many share the connection. */
#define LEAST_DEPTH 2
/* So many large ones at once get the whole depth, as they outlast the others.
 */
#define MAX_LARGE 4

void tree_open(struct tree *tree, const struct tree_ops *ops, struct nfs *nfs,
	       const struct nfs_job *job)
{
	*tree = (struct tree){ .ops = ops,
			       .nfs = nfs,
			       .job = job,
			       .lock = PTHREAD_MUTEX_INITIALIZER,
			       .has_work = PTHREAD_COND_INITIALIZER,
			       .has_room = PTHREAD_COND_INITIALIZER,
			       .has_finished = PTHREAD_COND_INITIALIZER };
	STAILQ_INIT(&tree->queue);
	progress_begin();
}

/* The first failure is kept for the end, where the JSON has it too. */
bool tree_report(struct tree *tree)
{
	const char *reason = failure() ? failure() : "failed";
	bool goes_on;

	pthread_mutex_lock(&tree->lock);
	if (names_draft(reason) || (tree->failures && !tree->is_stopped))
		print_failure(reason);
	if (!tree->failures++)
		tree->first_failure = strdup(reason);
	tree->is_stopped |= is_failure_final();
	goes_on = !tree->is_stopped;
	pthread_mutex_unlock(&tree->lock);
	forget_failure();
	return goes_on;
}

static bool is_stopped(struct tree *tree)
{
	bool result;

	if (check_signals())
		tree_report(tree);
	pthread_mutex_lock(&tree->lock);
	result = tree->is_stopped;
	pthread_mutex_unlock(&tree->lock);
	return result;
}

static void free_entry(struct tree *tree, struct tree_entry *entry)
{
	if (entry->fd >= 0)
		close(entry->fd);
	free(entry->source_path);
	free(entry->target_path);
	free(entry);
	pthread_mutex_lock(&tree->lock);
	if (!--tree->unfinished)
		pthread_cond_broadcast(&tree->has_finished);
	pthread_mutex_unlock(&tree->lock);
}

/* Ends one use of @folder, and leaves those that have no more. */
static void release(struct tree *tree, struct tree_entry *folder,
		    bool has_failed)
{
	for (;;) {
		struct tree_entry *parent = folder->folder;
		bool is_unused;

		pthread_mutex_lock(&tree->lock);
		folder->has_failures |= has_failed;
		is_unused = !--folder->users;
		pthread_mutex_unlock(&tree->lock);
		if (!is_unused)
			return;
		has_failed = is_stopped(tree) || folder->has_failures;
		if (!is_stopped(tree) && tree->ops->leave(tree, folder)) {
			has_failed = true;
			tree_report(tree);
		}
		free_entry(tree, folder);
		folder = parent;
	}
}

static void finish(struct tree *tree, struct tree_entry *entry, bool has_failed)
{
	struct tree_entry *folder = entry->folder;

	free_entry(tree, entry);
	release(tree, folder, has_failed);
}

/* With the lock held. The first name was queued earlier, so it is under way. */
static bool can_link(struct tree *tree, const struct tree_entry *entry)
{
	if (!entry->first || entry->is_first)
		return false;
	while (!entry->first->is_finished)
		pthread_cond_wait(&tree->has_finished, &tree->lock);
	return !entry->first->has_failed;
}

/* With the lock held, which it releases meanwhile. */
static void process(struct tree *tree, struct tree_entry *entry)
{
	struct copy copy = { .pace = tree->job->pace };
	const bool links = can_link(tree, entry);
	const unsigned int share = copy.pace.depth /
				   (++tree->working + tree->queued);
	const bool is_large = tree->large < MAX_LARGE &&
			      entry->source.attr.size >
				      copy.pace.depth * copy.pace.block;
	bool has_failed;

	tree->large += is_large;
	if (!is_large)
		copy.pace.depth = MIN(copy.pace.depth, MAX(share, LEAST_DEPTH));
	pthread_mutex_unlock(&tree->lock);
	has_failed = is_stopped(tree);
	if (!has_failed && (links ? tree->ops->link(tree, entry) :
				    tree->ops->process(tree, entry, &copy))) {
		has_failed = true;
		tree_report(tree);
	}
	progress_add_file();

	pthread_mutex_lock(&tree->lock);
	tree->working--;
	tree->large -= is_large;
	tree->totals.files++;
	tree->totals.bytes += copy.copied;
	tree->totals.rewritten += copy.rewritten;
	if (entry->is_first) {
		entry->first->target = entry->target.handle;
		entry->first->has_failed = has_failed || entry->is_replaced;
		entry->first->is_finished = true;
		pthread_cond_broadcast(&tree->has_finished);
	}
	pthread_mutex_unlock(&tree->lock);
	finish(tree, entry, has_failed);
	pthread_mutex_lock(&tree->lock);
}

static struct tree_entry *dequeue(struct tree *tree)
{
	struct tree_entry *entry = STAILQ_FIRST(&tree->queue);

	STAILQ_REMOVE_HEAD(&tree->queue, in_queue);
	if (--tree->queued == MAX_QUEUED / 2)
		pthread_cond_signal(&tree->has_room);
	return entry;
}

static void *work(void *context)
{
	struct tree *tree = context;

	pthread_mutex_lock(&tree->lock);
	while (tree->queued || !tree->is_ending) {
		if (tree->queued) {
			process(tree, dequeue(tree));
		} else {
			tree->idle++;
			pthread_cond_wait(&tree->has_work, &tree->lock);
			tree->idle--;
		}
	}
	pthread_mutex_unlock(&tree->lock);
	return NULL;
}

static void enqueue(struct tree *tree, struct tree_entry *entry)
{
	const unsigned int most = MIN(tree->job->pace.depth, MAX_WORKERS);

	pthread_mutex_lock(&tree->lock);
	while (tree->queued == MAX_QUEUED)
		pthread_cond_wait(&tree->has_room, &tree->lock);
	STAILQ_INSERT_TAIL(&tree->queue, entry, in_queue);
	if (++tree->queued > tree->idle && tree->worker_count < most &&
	    !pthread_create(&tree->workers[tree->worker_count], NULL, work,
			    tree))
		tree->worker_count++;
	/* With no thread to be had, it is slower and no more. */
	if (!tree->worker_count)
		process(tree, dequeue(tree));
	pthread_cond_signal(&tree->has_work);
	pthread_mutex_unlock(&tree->lock);
}

/* A file's number need not be unique on a server, but its handle is. */
static int by_source(const void *first, const void *second)
{
	const struct first_name *a = first, *b = second;

	if (a->source.len != b->source.len)
		return a->source.len < b->source.len ? -1 : 1;
	return memcmp(a->source.bytes, b->source.bytes, a->source.len);
}

static int find_first_name(struct tree *tree, struct tree_entry *entry)
{
	const size_t size = strlen(entry->target_path) + 1;
	struct first_name *name = allocate(1, sizeof(*name) + size), **found;

	if (!name)
		return -1;
	name->source = entry->source.handle;
	memcpy(name->target_path, entry->target_path, size);
	found = tsearch(name, &tree->first_names, by_source);
	entry->first = found ? *found : NULL;
	entry->is_first = entry->first == name;
	if (!entry->is_first)
		free(name);
	return found ? 0 : fail("out of memory");
}

static int add_file(struct tree *tree, struct tree_entry *entry)
{
	const struct nfs_attr *attr = &entry->source.attr;

	if (tree->ops->link && tree->job->preserves && attr->links > 1 &&
	    find_first_name(tree, entry))
		return -1;
	progress_expect(tree->ops->link && attr->type == NFS_FILE &&
					(!entry->first || entry->is_first) ?
				attr->size :
				0,
			1);
	enqueue(tree, entry);
	return 0;
}

/* It takes the paths, which may be NULL. */
static struct tree_entry *new_entry(struct tree *tree,
				    struct tree_entry *folder,
				    char *source_path, char *target_path,
				    const struct nfs_node *source)
{
	struct tree_entry *entry = source_path && target_path ?
					   allocate(1, sizeof(*entry)) :
					   NULL;

	if (!entry) {
		note_failure("out of memory");
		free(source_path);
		free(target_path);
		return NULL;
	}
	*entry = (struct tree_entry){ .folder = folder,
				      .source_path = source_path,
				      .target_path = target_path,
				      .source = *source,
				      .fd = -1 };
	pthread_mutex_lock(&tree->lock);
	folder->users++;
	tree->unfinished++;
	pthread_mutex_unlock(&tree->lock);
	return entry;
}

/* NULL once it has failed. The limit on its length ends a cycle of folders. */
static char *child_path(const char *folder, const char *name)
{
	char path[PATH_MAX];

	return join_path(path, folder, name) ? NULL : strdup(path);
}

/* A folder that is being listed. They are on the heap, as a tree may be deep.
 */
struct level {
	struct tree_entry *folder;
	struct listing listing;
	size_t next;
	bool has_failed;
	struct level *above;
};

/* Returns the level to go on with, which is a new one for a folder. */
static struct level *start_entry(struct tree *tree, struct tree_entry *entry,
				 struct level *above)
{
	struct level *level;

	if (entry->source.attr.type != NFS_DIRECTORY) {
		if (add_file(tree, entry)) {
			tree_report(tree);
			finish(tree, entry, true);
		}
		return above;
	}
	level = allocate(1, sizeof(*level));
	if (!level || tree->ops->enter(tree, entry)) {
		free(level);
		tree_report(tree);
		finish(tree, entry, true);
		return above;
	}
	entry->users = 1;
	*level = (struct level){ .folder = entry, .above = above };
	level->has_failed = tree->ops->list(tree, entry, &level->listing);
	if (level->has_failed)
		tree_report(tree);
	return level;
}

static struct level *take_step(struct tree *tree, struct level *level)
{
	struct tree_entry *folder = level->folder, *entry;
	struct level *above = level->above;
	const struct listed *listed;

	if (level->next == level->listing.count || is_stopped(tree)) {
		release(tree, folder, level->has_failed);
		listing_free(&level->listing);
		free(level);
		return above;
	}
	listed = &level->listing.entries[level->next++];
	entry = new_entry(tree, folder,
			  child_path(folder->source_path, listed->name),
			  child_path(folder->target_path, listed->name),
			  &listed->node);
	if (entry)
		return start_entry(tree, entry, level);
	level->has_failed = true;
	tree_report(tree);
	return level;
}

static void await_all(struct tree *tree)
{
	pthread_mutex_lock(&tree->lock);
	while (tree->unfinished)
		pthread_cond_wait(&tree->has_finished, &tree->lock);
	pthread_mutex_unlock(&tree->lock);
}

void tree_add(struct tree *tree, struct tree_entry *top,
	      const char *source_path, const char *target_path,
	      const struct nfs_node *source)
{
	const bool is_folder = source->attr.type == NFS_DIRECTORY;
	struct tree_entry *entry;

	if (is_folder)
		await_all(tree);
	entry = new_entry(tree, top, strdup(source_path), strdup(target_path),
			  source);
	if (!entry) {
		tree_report(tree);
		return;
	}
	for (struct level *level = start_entry(tree, entry, NULL); level;)
		level = take_step(tree, level);
	if (is_folder)
		await_all(tree);
}

int tree_close(struct tree *tree)
{
	pthread_mutex_lock(&tree->lock);
	tree->is_ending = true;
	pthread_cond_broadcast(&tree->has_work);
	pthread_mutex_unlock(&tree->lock);
	while (tree->worker_count)
		pthread_join(tree->workers[--tree->worker_count], NULL);
	tdestroy(tree->first_names, free);
	tdestroy(tree->operand_names, free);
	tree->totals.seconds = progress_end();
	if (!tree->failures)
		return 0;
	note_failure("%s", tree->first_failure ? tree->first_failure :
						 "out of memory");
	free(tree->first_failure);
	if (tree->is_stopped)
		extend_failure("; the rest was left undone");
	else if (tree->failures > 1)
		extend_failure("; that was the first of %u failures",
			       tree->failures);
	return -1;
}

int tree_close_copy(struct tree *tree)
{
	if (tree_close(tree))
		return -1;
	print_copy(&tree->totals, tree->job->json);
	return 0;
}

static int by_text(const void *first, const void *second)
{
	return strcmp(first, second);
}

int name_of_copy(struct tree *tree, size_t index, bool is_folder,
		 char name[PATH_MAX])
{
	const char *source = tree->job->sources[index], *last;
	char path[PATH_MAX], *kept, **found;

	if (trim_path(path, source))
		return -1;
	last = last_name(path);
	snprintf(name, PATH_MAX, "%s",
		 *last && strcmp(last, "..") != 0 ? last : ".");
	/* Folders take turns, and so can be merged. */
	if (is_folder)
		return 0;
	kept = strdup(name);
	found = kept ? tsearch(kept, &tree->operand_names, by_text) : NULL;
	if (found && *found == kept)
		return 0;
	free(kept);
	/* It would overwrite the other, or race with it. */
	return found ? fail("cannot copy %s: an earlier source has the same name",
			    source) :
		       fail("out of memory");
}
