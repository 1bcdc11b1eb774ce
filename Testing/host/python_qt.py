"""The module `qt`, made from PySide6 but with PythonQt's semantics, so that what would fail in Slicer fails here."""

from types import ModuleType

from PySide6 import QtCore, QtGui, QtUiTools, QtWidgets

_EXPORTED_CLASSES = {
    QtCore: "QFile QTimer Qt",
    QtGui: "QBrush QColor QCursor QImage QKeySequence QPixmap QShortcut",
    QtUiTools: "QUiLoader",
    QtWidgets: "QApplication QMessageBox QTableWidgetItem QTableWidgetSelectionRange",
}
_LOADED_FROM_FORMS = (
    "QWidget QLabel QAbstractButton QToolButton QComboBox QAbstractSlider QDoubleSpinBox QLineEdit QProgressBar "
    "QGroupBox QStackedWidget QTableWidget"
)
_CALLED_BY_QT = ("sizeHint", "minimumSizeHint", "singleShot")


class QFileDialog:
    """PythonQt returns the name alone, without the chosen filter."""

    getExistingDirectory = QtWidgets.QFileDialog.getExistingDirectory

    @staticmethod
    def getOpenFileName(*arguments):
        return QtWidgets.QFileDialog.getOpenFileName(*arguments)[0]

    @staticmethod
    def getSaveFileName(*arguments):
        return QtWidgets.QFileDialog.getSaveFileName(*arguments)[0]


def create_qt_module():
    qt = ModuleType("qt")
    for source_module, names in _EXPORTED_CLASSES.items():
        vars(qt).update({name: _reject_keyword_arguments(getattr(source_module, name)) for name in names.split()})
    qt.QFileDialog = QFileDialog
    widgets = [getattr(QtWidgets, name) for name in _LOADED_FROM_FORMS.split()]
    for cls in (QtCore.QObject, QtCore.QTimer, QtGui.QShortcut, *widgets):
        meta = cls.staticMetaObject
        for index in range(meta.propertyOffset(), meta.propertyCount()):
            if (name := meta.property(index).name()) not in _CALLED_BY_QT:
                setattr(cls, name, _create_qt_property(name))
        cls.__setattr__ = _set_known_attribute
    QtCore.QObject.name = _create_qt_property("objectName")
    return qt


def _create_qt_property(name):
    def set_value(self, value):
        # PythonQt converts Python's own numbers only.
        if type(value).__module__ == "numpy" or not self.setProperty(name, value):
            raise AttributeError(f"Property '{name}' does not accept {value!r}")

    return property(lambda self: QtCore.QObject.property(self, name), set_value)


def _set_known_attribute(self, name, value):
    attribute = getattr(type(self), name, None)
    if isinstance(attribute, property):
        attribute.__set__(self, value)
    elif isinstance(value, QtCore.QObject) and value.objectName == name:
        pass  # PySide's form loader names each child on its parent
    elif type(self).__module__.startswith("PySide6") and not isinstance(value, QtCore.SignalInstance):
        raise AttributeError(
            f"'{name}' does not exist on {type(self).__name__}, and C++ objects take no new attributes"
        )
    else:
        vars(self)[name] = value


def _reject_keyword_arguments(cls):
    if isinstance(cls, type) and issubclass(cls, QtCore.QObject) and cls is not QtWidgets.QApplication:
        construct = cls.__init__
        cls.__init__ = lambda self, *arguments: construct(self, *arguments)
    return cls
