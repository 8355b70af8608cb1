import pkgutil

IN_THE_DOCS_OF_0_1_0 = {
    "evaluation": "evaluate",
    "export": "to_onnx",
    "networks.anfis": "ANFIS",
    "networks.attgru": "AttentionGRU",
    "networks.neighbours": "NearestNeighbours",
    "networks.rbm": "RBM",
    "networks.rbm_classifier": "RBMClassifier",
    "networks.tcnn": "TCNN",
    "optimisers": "ElephantHerding MothFlame CrowSearch BeetleSwarm WhiteShark BeeColony "
    "Genetic RandomSearch",
    "stages.imfwkca": "IMFWKCA",
    "stages.kernel_clusters": "KernelClusters",
    "stages.resampling": "KMeansOutliers Balance",
    "stages.scaling": "ColumnScaler ColumnStatistics",
    "stages.selection": "RankSelector RecursiveElimination SwarmSelector",
    "systems": "EHORBM MFOTCNN BSOANFIS AttGRUHMSI MABCKNN",
    "training": "train",
}


def test_the_import_paths_of_release_0_1_0_work():
    for module, names in IN_THE_DOCS_OF_0_1_0.items():
        assert all(pkgutil.resolve_name(f"pulsegate.models.lab.{module}:{name}") for name in names.split())
