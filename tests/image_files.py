"""Writes small image data sets, in each layout that people distribute them in."""

import io
import pickle
import tarfile
import zipfile

import numpy as np
from PIL import Image

CIFAR_CLASSES = {
    "train": ["apple", "bear", "train"],
    "val": ["camel", "crab"],
    "test": ["baby", "fox"],
}


def pictures_of(count=7, size=16, classes=CIFAR_CLASSES):
    """split -> class -> `[count, size, size, 3]`: a pattern for each class, under noise."""
    rng = np.random.default_rng(0)

    def one_class():
        pattern = rng.integers(40, 215, (4, 4, 3)).repeat(size // 4, 0).repeat(size // 4, 1)
        return (pattern + rng.normal(0, 60, (count, size, size, 3))).clip(0, 255).astype(np.uint8)

    return {split: {name: one_class() for name in names} for split, names in classes.items()}


def encoded(picture, format="PNG", **options):
    file = io.BytesIO()
    image = picture if isinstance(picture, Image.Image) else Image.fromarray(picture)
    image.save(file, format, **options)
    return file.getvalue()


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def jpeg(picture):
    return encoded(picture, "JPEG", quality=100, subsampling=0)


def flat(classes):
    return np.concatenate(list(classes.values())), [
        number for number, pictures in enumerate(classes.values()) for _ in pictures
    ]


def split_folders(root, data):
    for split, classes in data.items():
        class_folders(root / split, {split: classes})


def class_folders(root, data):
    for classes in data.values():
        for name, pictures in classes.items():
            for i, picture in enumerate(pictures):
                put(root / name / f"{i:02}.png", encoded(picture))


def ravi(root, data):
    for split, classes in data.items():
        rows = ["filename,label"]
        for name, pictures in classes.items():
            for i, picture in enumerate(pictures):
                put(root / "images" / f"{name}{i:08}.jpg", jpeg(picture))
                rows.append(f"{name}{i:08}.jpg,{name}")
        put(root / f"{split}.csv", "\r\n".join(rows).encode())


def easyfsl(root, data):
    for split, classes in data.items():
        rows = ["class_name,image_name"]
        for name, pictures in classes.items():
            for i, picture in enumerate(pictures):
                put(root / name / f"{name}_{i}.JPEG", jpeg(picture))
                rows.append(f"{name},{name}_{i}")
        put(root / f"{split}.csv", "\n".join(rows).encode())


def mini_ren(root, data):
    for split, classes in data.items():
        pictures, labels = flat(classes)
        rows = {n: np.flatnonzero(np.equal(labels, i)).tolist() for i, n in enumerate(classes)}
        name = f"mini-imagenet-cache-{split.replace('val', 'validation')}.pkl"
        put(root / name, pickle.dumps({"image_data": pictures, "class_dict": rows}, 2))


def data_and_labels(classes):
    pictures, labels = flat(classes)
    return pickle.dumps({b"data": pictures, b"labels": labels}, 2)


def gidaris(root, data):
    stem = "miniImageNet_category_split"
    for split, classes in data.items():
        name = split.replace("train", "train_phase_train")
        put(root / f"{stem}_{name}.pickle", data_and_labels(classes))
    for phase in ("val", "test"):
        put(root / f"{stem}_train_phase_{phase}.pickle", data_and_labels(data["train"]))


def tiered_ren(root, data):
    for split, classes in data.items():
        pictures, labels = flat(classes)
        files = [np.frombuffer(encoded(picture), np.uint8)[:, None] for picture in pictures]
        put(root / f"{split}_images_png.pkl", pickle.dumps(files, 2))
        keys = {"label_general": np.zeros(len(labels)), "label_specific": np.array(labels)}
        put(root / f"{split}_labels.pkl", pickle.dumps(keys, 2))


def tiered_npz(root, data):
    for split, classes in data.items():
        pictures, labels = flat(classes)
        put(root / f"{split}_labels.pkl", pickle.dumps({"labels": labels}))
        np.savez_compressed(root / f"{split}_images.npz", images=pictures[..., ::-1])


def tiered_npz_with_labels(root, data):
    root.mkdir(parents=True, exist_ok=True)
    for split, classes in data.items():
        pictures, labels = flat(classes)
        np.savez(root / f"{split}_images.npz", images=pictures[..., ::-1], label_specific=labels)


def cifar_pickles(root, data):
    for split, classes in data.items():
        put(root / f"CIFAR_FS_{split}.pickle", data_and_labels(classes))


def cifar_batches(root, data):
    classes = {name: pictures for part in data.values() for name, pictures in part.items()}
    folder = root / "cifar-100-python"
    put(folder / "meta", pickle.dumps({b"fine_label_names": [n.encode() for n in classes]}, 2))
    for part, rows in (("train", slice(-2)), ("test", slice(-2, None))):
        pictures, labels = flat({name: pictures[rows] for name, pictures in classes.items()})
        planes = pictures.transpose(0, 3, 1, 2).reshape(len(labels), -1)
        put(folder / part, pickle.dumps({b"data": planes, b"fine_labels": labels}, 2))


def cifar_tar(root, data):
    source = root.with_name("unpacked")
    cifar_batches(source, data)
    root.mkdir(parents=True, exist_ok=True)
    with tarfile.open(root / "cifar-100-python.tar.gz", "w:gz") as archive:
        archive.add(source / "cifar-100-python", "cifar-100-python")


def cifar_train_and_test(root, data):
    for classes in data.values():
        for name, pictures in classes.items():
            for i, picture in enumerate(pictures):
                put(root / ("test" if i % 3 else "train") / name / f"{i:02}.png", encoded(picture))


IMAGENET_LAYOUTS = [
    *(("miniimagenet", write) for write in (ravi, easyfsl, mini_ren, gidaris, split_folders)),
    *(
        ("tieredimagenet", w)
        for w in (tiered_ren, tiered_npz, tiered_npz_with_labels, split_folders)
    ),
]
_CIFAR = cifar_pickles, cifar_batches, cifar_tar, cifar_train_and_test, class_folders, split_folders
COLOUR_LAYOUTS = [*IMAGENET_LAYOUTS, *(("cifar-fs", w) for w in _CIFAR), ("folder", split_folders)]


def omniglot_files(test_characters=2):
    """path -> a 1-bit picture, in the layout of the two archives."""
    rng = np.random.default_rng(0)
    characters = [
        *(f"images_background/{a}/character0{n}" for a in ("Greek", "Hebrew") for n in (1, 2)),
        *(f"images_evaluation/Gurmukhi/character{n}" for n in range(41, 42 + test_characters)),
    ]
    return {
        f"{character}/{i}.png": encoded(rng.random((105, 105)) > 0.2)
        for character in characters
        for i in range(3)
    }


def omniglot_zips(root, files):
    root.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        with zipfile.ZipFile(root / f"{name.partition('/')[0]}.zip", "a") as archive:
            archive.writestr(name, content)
