# %% [markdown]
# # From a mosaic to an anomaly
#
# Run this cell by cell in VS Code, Spyder or Jupyter (with Jupytext), where each result shows as a
# gallery. `python examples/mosaic_to_anomaly.py` runs it all, and saves the last gallery.
# It writes to the folder `walk`. The field is simulated, with a few rings planted in it.

# %%
import cosfiredb
from cosfiredb_indexer.ingest import ingest
from cosfiredb_indexer.simulation import write_field

mix = {"Compact": 70, "FRI": 9, "FRII": 13, "Bent": 7, "Ring": 1}
mosaic, catalogue = write_field("walk", 600, mix=mix, faintest_snr=10)

# %% [markdown]
# Cut every catalogue row out of the mosaic, and encode it. Your own two files would go here.

# %%
summary = ingest("walk/walk.db", [mosaic], catalogue=catalogue, workers=1)
print(summary.lines()[0])

# %% [markdown]
# Search by example: the brightest double, and the sources that look like it.

# %%
db = cosfiredb.open("walk/walk.db")
doubles = db.select(where="label = 'FRII' and size_arcsec > 25")
db.search(id=doubles["id"][doubles["peak_mjy"].argmax()], k=6).gallery()

# %% [markdown]
# Now ask for what looks like nothing else. The ranking never sees the `label` column.

# %%
unusual = db.anomalies(top=20)
unusual.gallery()

# %% [markdown]
# Score them from 1 (dull) to 5, and the ranking learns what you are after. Here the simulator's
# labels stand in for your eye.

# %%
with cosfiredb.open("walk/walk.db", "w") as writer:
    writer.label(
        {row["id"]: 5 if row["label"] == "Ring" else 1 for row in unusual}, project="rings"
    )

best = db.anomalies(project="rings", top=12)
print("Most interesting:", *best["label"])
best.gallery()

# %% [markdown]
# Follow up the best of them, and keep the result.

# %%
db.search(id=best["id"][0], k=11).save("walk/rings.html")
db.close()
