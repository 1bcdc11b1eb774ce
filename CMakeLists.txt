cmake_minimum_required(VERSION 3.20.6...3.22.6 FATAL_ERROR)

project(LesionCAD)

# The Extensions Index reads these URLs as text, so they must be literals. Replace example.org before publishing.
set(EXTENSION_HOMEPAGE "https://example.org/SlicerLesionCAD")
set(EXTENSION_CONTRIBUTORS "The LesionCAD developers")
set(EXTENSION_DESCRIPTION "Finds, outlines and measures lymph nodes in CT and lesions in mammograms, for review.")
set(EXTENSION_ICONURL "https://example.org/SlicerLesionCAD/raw/main/Resources/LesionCAD.png")
set(EXTENSION_SCREENSHOTURLS "https://example.org/SlicerLesionCAD/raw/main/Resources/Screenshots/LymphNodeCAD.png https://example.org/SlicerLesionCAD/raw/main/Resources/Screenshots/MammoChaosSeg.png")
set(EXTENSION_DEPENDS "NA")
set(EXTENSION_LICENSE_FILE "${CMAKE_CURRENT_SOURCE_DIR}/LICENSE.txt")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# The package that both modules share is installed beside them, with its models, templates and forms.
file(GLOB_RECURSE shared_scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} lesioncad/*.py)
file(GLOB_RECURSE shared_resources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  lesioncad/*.css lesioncad/*.csv lesioncad/*.html lesioncad/*.json lesioncad/*.npz lesioncad/*.toml lesioncad/*.txt
  lesioncad/*.ui Resources/Terminology/*.json)
slicerMacroBuildScriptedModule(NAME LesionCADShared SCRIPTS ${shared_scripts} RESOURCES ${shared_resources})

add_subdirectory(LymphNodeCAD)
add_subdirectory(MammoChaosSeg)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
