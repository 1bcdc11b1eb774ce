"""Runs the unchanged module files on real MRML and rendered slice views, with PySide6 standing in for PythonQt.

It supplies only what the modules call, and each of those calls is as in Slicer 5.12:

    slicer.app            layoutManager, applicationLogic, topLevelWidgets, testingEnabled   qSlicerApplication.h
    the layout manager    sliceViewNames, sliceWidget                                        qMRMLLayoutManager.h
    a slice widget        mrmlSliceNode, mrmlSliceCompositeNode, sliceView, fitSliceToBackground  qMRMLSliceWidget.h
    a slice view          interactor                                                         ctkVTKAbstractView.h
    slicer.qMRMLUtils     vtkImageDataToQImage                                               qMRMLUtils.h
    slicer.modules        terminologies.logic
    slicer.ScriptedLoadableModule, slicer.mrmlScene, and the classes of `qt` named in python_qt.py
"""
