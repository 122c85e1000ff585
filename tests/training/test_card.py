from dataclasses import replace
from html.parser import HTMLParser

import pytest

from meltwatch_training import Dataset, train
from tests.training.pools import FOREST, pool_dataset

MARKUP = '"><script>alert(1)</script>'


class Page(HTMLParser):
    def __init__(self, training, folder):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        training.save_card(folder / "card.html")
        self.feed((folder / "card.html").read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_card_is_complete_self_contained_and_keeps_users_text_as_text(tmp_path):
    examples = [
        replace(
            each, name=MARKUP, group=each.group + MARKUP, label=each.label.replace("wide", MARKUP)
        )
        for each in pool_dataset(ok=60, wide=8, faint=8).examples
    ]
    training = train(Dataset.of(examples), FOREST.model_copy(update={"fps": 200}))
    page = Page(training, tmp_path)
    for part in (
        training.model.id,
        "at 200 frames/s",
        "Precision and recall",
        "Confusion matrix",
        "Worst misses",
        "CADA's clusters",
        f"layer 3{MARKUP}",
        "--model polar-forest",
        *training.card.warnings,
    ):
        assert part in page.text
    assert "script" not in page.tags
    assert len(page.sources) > 24
    assert all(source.startswith("data:image/") for source in page.sources)


@pytest.mark.parametrize("defects", [0, 1])
def test_without_defects_to_test_on_the_card_claims_no_recall(tmp_path, defects):
    page = Page(train(pool_dataset(ok=30, wide=defects), FOREST), tmp_path)
    assert "No defects to test on" in page.text
    assert "Worst misses" not in page.text
