/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Poll sets: one call drives several queues and counters, and says which have
 * news.
 */
#include "fi/objects.h"

struct member {
	struct rs_list link;
	struct rs_fi_waitable *waitable;
	struct rs_fi_told told;
};

/* Its lock comes first in the order. */
struct rs_fi_poll_set {
	struct fid_poll fid;
	struct rs_fi_domain *domain;
	pthread_mutex_t lock;
	struct rs_list members;
};

static bool has_news(struct member *member)
{
	struct rs_fi_waitable *waitable = member->waitable;
	bool news;

	rs_lock(&waitable->wait->lock);
	rs_wait_unwatch(waitable->wait);
	rs_wait_progress(waitable->wait);
	news = waitable->has_news(waitable, &member->told);
	rs_unlock(&waitable->wait->lock);
	return news;
}

static int set_poll(struct fid_poll *fid, void **contexts, int count)
{
	struct rs_fi_poll_set *set = rs_fi_object(fid, poll_set);
	struct member *member;
	int found = 0;

	if (count < 0 || (count && !contexts))
		return -FI_EINVAL;
	pthread_mutex_lock(&set->lock);
	rs_list_for_each(member, &set->members, struct member, link) {
		/*
		 * The next call starts here, so that a busy member hides no
		 * other.
		 */
		if (found == count) {
			rs_list_move(&member->link, &set->members);
			break;
		}
		if (has_news(member))
			contexts[found++] = member->waitable->fid->context;
	}
	pthread_mutex_unlock(&set->lock);
	return found;
}

static struct member *find(struct rs_fi_poll_set *set, const struct fid *fid)
{
	struct member *member;

	rs_list_for_each(member, &set->members, struct member, link)
		if (member->waitable->fid == fid)
			return member;
	return NULL;
}

static int add(struct rs_fi_poll_set *set, struct fid *other)
{
	struct rs_fi_waitable *waitable = rs_fi_waitable_of(other);
	struct member *member;

	if (!waitable || find(set, other))
		return -FI_EINVAL;
	member = calloc(1, sizeof(*member));
	if (!member)
		return -FI_ENOMEM;
	member->waitable = waitable;
	rs_list_init(&member->told.threads);
	waitable->users++;
	rs_list_append(&set->members, &member->link);
	return 0;
}

static int set_add(struct fid_poll *fid, struct fid *other, uint64_t flags)
{
	struct rs_fi_poll_set *set = rs_fi_object(fid, poll_set);
	int err;

	if (flags)
		return -FI_EBADFLAGS;
	pthread_mutex_lock(&set->lock);
	err = add(set, other);
	pthread_mutex_unlock(&set->lock);
	return err;
}

static void drop(struct member *member)
{
	member->waitable->users--;
	rs_app_threads_clear(&member->told.threads);
	rs_list_unlink(&member->link);
	free(member);
}

static int set_del(struct fid_poll *fid, struct fid *other, uint64_t flags)
{
	struct rs_fi_poll_set *set = rs_fi_object(fid, poll_set);
	struct member *member;
	int err;

	pthread_mutex_lock(&set->lock);
	member = find(set, other);
	err = member ? 0 : -FI_EINVAL;
	if (!err)
		drop(member);
	pthread_mutex_unlock(&set->lock);
	return err;
}

static int set_close(struct fid *fid)
{
	struct rs_fi_poll_set *set = rs_fi_object(fid, poll_set);

	if (!rs_list_empty(&set->members))
		return -FI_EBUSY;
	rs_fi_domain_unuse(set->domain);
	free(set);
	return 0;
}

static struct fi_ops set_fid_ops = RS_CLOSE_ONLY(set_close);
static struct fi_ops_poll set_ops = { sizeof(struct fi_ops_poll), set_poll,
				      set_add, set_del };

int rs_fi_poll_set_open(struct fid_domain *domain, struct fi_poll_attr *attr,
			struct fid_poll **fid)
{
	struct rs_fi_poll_set *set;

	if (attr && attr->flags)
		return -FI_EBADFLAGS;
	set = malloc(sizeof(*set));
	if (!set)
		return -FI_ENOMEM;
	*set = (struct rs_fi_poll_set){
		.fid = { { FI_CLASS_POLL, NULL, &set_fid_ops }, &set_ops },
		.domain = rs_fi_domain_use(domain),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	rs_list_init(&set->members);
	*fid = &set->fid;
	return 0;
}
