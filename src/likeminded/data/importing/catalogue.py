"""The sets that can be imported: where each is published, on what terms, and which files make its tables."""

from dataclasses import dataclass

from likeminded.arguments import one_of
from likeminded.data.importing import layouts


@dataclass(frozen=True)
class PublicSet:
    name: str
    url: str
    terms: str
    citation: str
    files: tuple[str, ...]
    tables: layouts.Layout

    @property
    def conditions(self) -> tuple[str, str]:
        return f"Terms of {self.name}, in short: {self.terms}", f"Cite: {self.citation}"


_GROUPLENS = "https://files.grouplens.org/datasets"
_MOVIELENS_TERMS = (
    "for research, with credit in what you publish. Commercial use needs permission from GroupLens, and you "
    "may not suggest that it or the University of Minnesota endorses your work. {sharing} The full terms are "
    "in the set's README."
)
_NO_SHARING = _MOVIELENS_TERMS.format(sharing="Passing the data on needs permission too.")
_MOVIELENS_PAPER = (
    "F. M. Harper and J. A. Konstan (2015). The MovieLens Datasets: History and Context. ACM Transactions on "
    "Interactive Intelligent Systems 5(4), 19. doi:10.1145/2827872"
)

PUBLIC_SETS = {
    public.name: public
    for public in (
        PublicSet(
            "hetrec2011-lastfm-2k",
            f"{_GROUPLENS}/hetrec2011/hetrec2011-lastfm-2k.zip",
            "non-commercial use only; for anything else, ask Last.fm. The full terms are in the set's "
            "readme.txt.",
            "Last.fm, http://www.lastfm.com, and if you wish I. Cantador, P. Brusilovsky and T. Kuflik "
            "(2011). 2nd Workshop on Information Heterogeneity and Fusion in Recommender Systems "
            "(HetRec 2011). RecSys 2011.",
            ("user_artists.dat", "user_taggedartists.dat", "tags.dat", "artists.dat", "user_friends.dat"),
            layouts.lastfm,
        ),
        PublicSet(
            "ml-100k",
            f"{_GROUPLENS}/movielens/ml-100k.zip",
            _NO_SHARING,
            _MOVIELENS_PAPER,
            ("u.data", "u.item", "u.user"),
            layouts.movielens_100k,
        ),
        PublicSet(
            "ml-1m",
            f"{_GROUPLENS}/movielens/ml-1m.zip",
            _NO_SHARING,
            _MOVIELENS_PAPER,
            ("ratings.dat", "movies.dat", "users.dat"),
            layouts.movielens_1m,
        ),
        PublicSet(
            "ml-latest-small",
            f"{_GROUPLENS}/movielens/ml-latest-small.zip",
            _MOVIELENS_TERMS.format(sharing="You may pass the data on, changed or not, on the same terms."),
            _MOVIELENS_PAPER,
            ("ratings.csv", "movies.csv", "tags.csv"),
            layouts.movielens_csv,
        ),
        PublicSet(
            "filmtrust",
            "https://guoguibing.github.io/librec/datasets/filmtrust.zip",
            "its author, Guibing Guo, states no licence, and asks researchers to cite the paper.",
            "G. Guo, J. Zhang and N. Yorke-Smith (2013). A Novel Bayesian Similarity Measure for Recommender "
            "Systems. IJCAI 2013, 2619-2625.",
            ("ratings.txt", "trust.txt"),
            layouts.filmtrust,
        ),
    )
}


def public_set(name: str) -> PublicSet:
    return PUBLIC_SETS[one_of("name", name, list(PUBLIC_SETS))]
